// --decode: the bytes of a field become an array.
#pragma once

#include "example/tensor.hpp"
#include "records/fields.hpp"

namespace dscli {

// Writes what `decode` makes of the bytes in `value`, or of each in its lists.
template <class Decode> void write_decoded(const Value& value, Buffer& out, Decode& decode) {
  if (value.tag == NUL) return out.push(NUL);
  if (value.tag == LIST)
    return write_each_item(
        value, out, [&](const Value& item) { write_decoded(item, out, decode); }, true);
  if (!is_text(value.tag)) fail(CONFLICT, {"--decode needs bytes, not ", describe(value)});
  decode(value.text());
}

// `Decoder` is called with the record, the field's value, and each of its byte strings.
template <class Decoder> Convert decoding(std::string path, Decoder decoder) {
  return [=](const Row& row, Buffer& out) mutable {
    const Value record = value_at(row.data);
    auto edit = [&](const Value& field, Buffer& out) {
      const Value value = unwrapped(field);
      auto decode = [&](Text bytes) { decoder(record, value, bytes, out); };
      write_decoded(value, out, decode);
    };
    try {
      if (is_object(record.tag)) write_edited(record, path, false, out, edit);
      else if (path == BARE_NAME) edit(record, out);
      else write_value(out, record);
    } catch (const Fault& fault) {
      fail(Code(fault.code), fault.message, path);
    }
  };
}

// Reads bytes as a raw little-endian array.
class RawDecoder {
 public:
  RawDecoder(NodePtr type, Paths size_paths)
      : type_(std::move(type)), size_paths_(std::move(size_paths)) {}

  void operator()(const Value& record, const Value& field, Text bytes, Buffer& out) {
    Dimensions declared(*type_);
    const Tag dtype = declared.element->tag;
    require_conformed(is_fixed(dtype));
    const u64 count = bytes.size() / WIDTH[dtype];
    const bool is_even = bytes.size() % WIDTH[dtype] == 0;
    if (size_paths_.empty()) {
      if (!is_even || !declared.resolve(count))
        fail(CONFLICT, {bytes.size(), " bytes do not fill ", type_name(*type_)});
      write_array_header(out, dtype, declared.rank, declared.sizes);
      return out.append(bytes);
    }
    Shape shape;
    int rest = -1;
    for (int axis = 0; axis < declared.rank; ++axis) {
      if (const Text path = size_paths_.at(axis); !path.empty())
        add_sizes(record, field, path, shape);
      else if (declared.sizes[axis] != Dimensions::VARIES) shape.add(declared.sizes[axis]);
      else rest = shape.rank, shape.add(1);
    }
    if (const u64 others = shape.count(); rest >= 0)
      shape.sizes[rest] = others ? std::max<u64>(count / others, count > 0) : 0;
    if (!is_even || shape.count() != count)
      fail(CONFLICT, {bytes.size(), " bytes do not fill ", shape.with(TAG_NAME[dtype])});
    if (!count) allowance_.spend(shape.empty_rows(), shape.with(TAG_NAME[dtype]));
    write_array_header(out, dtype, shape.rank, shape.sizes);
    out.append(bytes);
  }

 private:
  NodePtr type_;
  Paths size_paths_;  // none, or one for each axis, which is empty where the type has the size
  Buffer scratch_;
  Allowance allowance_;

  // Beside a single array, a list gives several axes. Beside a list of arrays it would be unclear.
  void add_sizes(const Value& record, const Value& field, Text path, Shape& shape) {
    auto add = [&](const Value& size) {
      if (!is_integer(size.tag) || as_integer(size) < 0)
        fail(CONFLICT, {"its shape needs a size from '", path, "', which has ", describe(size)});
      shape.add(u64(as_integer(size)));
    };
    const Value sizes = unwrapped(find_field(record, path, scratch_).value_or(Value()));
    if (sizes.tag == NUL) fail(CONFLICT, {"its shape needs '", path, "', which this record lacks"});
    if (!is_list(sizes.tag) || field.tag == LIST) return add(sizes);
    for (const Value& size : Items(sizes)) add(size);
  }
};

inline Convert decode_field(std::string path, NodePtr type, Paths size_paths) {
  return decoding(path, RawDecoder(type, size_paths));
}

inline Convert parse_tensors(std::string path) {
  return decoding(
      path, [parser = TensorParser()](const Value&, const Value&, Text bytes, Buffer& out) mutable {
        parser.parse(bytes);
        parser.write(out);
      });
}

}  // namespace dscli

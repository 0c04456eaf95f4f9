// Types, and values to and from Python objects.
#include "bindings/python.hpp"
#include "value/conform.hpp"
#include "value/logical.hpp"
#include "value/numbers.hpp"

namespace dscli {
namespace {

struct FitName : nb::str {
  NB_OBJECT_DEFAULT(FitName, str, "dscli.kernel.Fit", PyUnicode_Check)
};

void make_node(NodePtr* self, std::string kind, std::string name, std::string path,
               std::vector<NodePtr> children, i64 length, Flag optional, Flag open, FitName fit,
               Flag json_as_text, Flag any_shape, Flag any_bytes, std::string encoding,
               int ragged_rank, int cell_rank, Flag with_shape, u64 offset, u64 width, Flag swapped,
               Flag zero_padded) {
  static constexpr const char *FITS[] = {"exact", "adopt", "cast"},
                              *ENCODINGS[] = {"none", "bytes", "zlib"};
  const Tag tag = Tag(index_of(kind, TAG_NAME, std::size(TAG_NAME)));
  require(tag != LIST || children.size() == 1, "a list has one item type");
  const NodePtr node(new Node{tag, name, path, length, children, optional, open,
                              Fit(index_of(fit.c_str(), FITS, 3)), json_as_text, any_shape,
                              any_bytes, Encoding(index_of(encoding, ENCODINGS, 3)), ragged_rank,
                              cell_rank, with_shape, offset, width, swapped, zero_padded});
  node->seal();
  new (self) NodePtr(node);
}

void make_logical_type(LogicalType* self, std::string family, std::string name, i64 step,
                       i64 per_second, Flag months, std::string zone, int precision, int scale) {
  static constexpr const char *FAMILIES[] = {"",     "timestamp", "date",
                                             "time", "duration",  "decimal"},
                              *ZONES[] = {"none", "utc", "other"};
  require(step > 0 && per_second > 0 && per_second <= i64(1e18), "a unit has a positive length");
  new (self) LogicalType{
      LogicalType::Family(index_of(family, FAMILIES, 6)), name,      step, per_second, months,
      LogicalType::Zone(index_of(zone, ZONES, 3)),        precision, scale};
}

void make_leaf_rule(LeafRule* self, std::string name, std::vector<LeafRule> children,
                    std::string path, std::string action, const LogicalType* source,
                    const LogicalType* target, int rank) {
  static constexpr const char* ACTIONS[] = {"print", "convert", "match",    "number",
                                            "order", "to_nat",  "from_nat", "null"};
  new (self) LeafRule{name,
                      children,
                      path,
                      LeafRule::Action(index_of(action, ACTIONS, 8)),
                      source ? *source : LogicalType(),
                      target ? *target : LogicalType(),
                      rank};
}

using MakeArray =
    nb::typed<nb::callable, nb::any(nb::str, nb::typed<nb::tuple, int, nb::ellipsis>, Text)>;
using Unpack = nb::typed<nb::callable, nb::any(nb::any)>;

PyObject* DTYPE_NAMES[NUL];

nb::object to_object(const Value& value, nb::handle make_array) {
  const Tag tag = value.tag;
  if (make_array && (tag == TENSOR || is_fixed(tag))) {
    const nb::object shape = python(PyTuple_New, value.rank);
    for (int axis = 0; axis < value.rank; ++axis)
      PyTuple_SET_ITEM(shape.ptr(), axis, nb::cast(value.dim(axis)).release().ptr());
    return call(make_array, nb::handle(DTYPE_NAMES[value.element_tag()]), shape, value.text());
  }
  if (is_list(tag)) {
    nb::object list = python(PyList_New, 0);
    for (const Value& item : Items(value))
      if (PyList_Append(list.ptr(), to_object(item, make_array).ptr())) nb::raise_python_error();
    return list;
  }
  if (is_object(tag)) {
    nb::object dict = python(PyDict_New);
    for (const Member& member : Members(value))
      if (PyDict_SetItem(dict.ptr(), strict_str(member.key).ptr(),
                         to_object(member.value, make_array).ptr()))
        nb::raise_python_error();
    return dict;
  }
  if (tag == NUL) return nb::none();
  if (tag == STRING) return strict_str(value.text());
  if (tag == BYTES) return nb::cast(value.text());
  if (tag == BOOL) return nb::bool_(*value.data != 0);
  if (is_integer(tag))
    return tag == U64 ? nb::cast(u64(as_integer(value))) : nb::cast(i64(as_integer(value)));
  if (is_complex(tag))
    return owned(PyComplex_FromDoubles(as_printed(complex_part(value, 0)),
                                       as_printed(complex_part(value, 1))));
  if (is_long_integer(value)) return owned(PyNumber_Long(nb::cast(value.number_text()).ptr()));
  return nb::cast(as_printed(value));
}

Text sized(const char* data, Py_ssize_t size) {
  if (!data) nb::raise_python_error();
  require(!(u64(size) >> 32), "a value passes the limit of 4 GiB");
  return {data, size_t(size)};
}

Text utf8_of(nb::handle text) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  return sized(data, size);
}

void write_integer(Buffer& out, PyObject* number) {
  int overflow;
  const i64 small = PyLong_AsLongLongAndOverflow(number, &overflow);
  if (!overflow) return write_fixed(out, I64, small);
  const u64 large = PyLong_AsUnsignedLongLong(number);
  if (!PyErr_Occurred()) return write_fixed(out, U64, large);
  PyErr_Clear();
  const nb::object digits = python(PyObject_Str, number);
  write_fixed(out, NUMBER, nb::cast<double>(owned(PyFloat_FromString(digits.ptr()))));
  out.push(INTEGER_TEXT);
  write_key(out, utf8_of(digits));
}

void write_array(Buffer& out, nb::handle array) {
  const Tag dtype = Tag(index_of(utf8_of(nb::object(array[0])), TAG_NAME, NUL));
  const auto shape = nb::cast<std::vector<u32>>(array[1]);
  const Borrowed data = nb::cast<Borrowed>(nb::object(array[2]));
  double size = WIDTH[dtype];
  for (u32 length : shape) size = length ? size * length : 0;
  require(shape.size() <= MAX_RANK && size == double(data.size), "the bytes do not fill the array");
  write_array_header(out, dtype, int(shape.size()), shape.data());
  out.append(data.data, data.size);
}

void write_object(Buffer& out, PyObject* value, nb::handle unpack, bool sized_floats, int depth) {
  require(depth <= MAX_DEPTH, "nested too deeply: the limit is 256 levels");
  if (value == Py_None) return out.push(NUL);
  if (PyBool_Check(value)) return write_fixed<u8>(out, BOOL, value == Py_True);
  if (PyLong_CheckExact(value)) return write_integer(out, value);
  if (PyFloat_CheckExact(value))
    return sized_floats ? write_fixed(out, F64, PyFloat_AS_DOUBLE(value))
                        : write_loose_float(out, PyFloat_AS_DOUBLE(value));
  if (PyUnicode_Check(value)) return write_text(out, STRING, utf8_of(value));
  if (PyBytes_Check(value))
    return write_text(out, BYTES, sized(PyBytes_AS_STRING(value), Py_SIZE(value)));
  if (PyByteArray_Check(value))
    return write_text(out, BYTES, sized(PyByteArray_AS_STRING(value), Py_SIZE(value)));
  // Containers are copied first, since `unpack` may change them.
  if (PyList_Check(value) || PyTuple_Check(value)) {
    const auto items = nb::borrow<nb::tuple>(python(PySequence_Tuple, value));
    const size_t start = open_container(out, LIST);
    for (nb::handle item : items) write_object(out, item.ptr(), unpack, sized_floats, depth + 1);
    return close_container(out, start, items.size());
  }
  if (PyDict_Check(value)) {
    const auto items = nb::borrow<nb::list>(python(PyMapping_Items, value));
    const size_t start = open_container(out, OBJECT);
    for (nb::handle item : items) {
      const nb::object key = item[0], member = item[1];
      if (!PyUnicode_Check(key.ptr()))
        owned(enter_python([&] {
          return PyErr_Format(PyExc_TypeError, "field names must be strings, not %R", key.ptr());
        }));
      write_key(out, utf8_of(key));
      write_object(out, member.ptr(), unpack, sized_floats, depth + 1);
    }
    return close_container(out, start, items.size());
  }
  if (!unpack)
    owned(PyErr_Format(PyExc_TypeError, "a record cannot hold a %U",
                       attribute(nb::handle(value).type(), "__name__").ptr()));
  const nb::object plain = call(unpack, nb::handle(value));
  if (PyTuple_CheckExact(plain.ptr())) write_array(out, plain);
  else write_object(out, plain.ptr(), unpack, sized_floats, depth + 1);
}

}  // namespace

std::string packed_value(Text bytes) {
  try {
    validate_whole_value(bytes);
  } catch (const Fault& fault) {
    require(false, fault.message.c_str());
  }
  return std::string(bytes);
}

DSCLI_COLD void bind_values(nb::module_& m) {
  nb::class_<NodePtr>(m, "Node", "A node of a type tree; `value/node.hpp` explains the attributes.")
      .def("__init__", make_node, "kind"_a, nb::kw_only(), "name"_a = "", "path"_a = "",
           "children"_a = nb::tuple(), "length"_a = -1, "optional"_a = false, "open"_a = false,
           "fit"_a = "exact", "json_as_text"_a = false, "any_shape"_a = false,
           "any_bytes"_a = false, "encoding"_a = "none", "ragged_rank"_a = 0, "cell_rank"_a = 0,
           "with_shape"_a = false, "offset"_a = 0, "width"_a = 0, "swapped"_a = false,
           "zero_padded"_a = false);
  m.def("validate_values", converter(stateless<validate_values>, Form::BYTES),
        "Checks packed values that came from outside.");
  m.def("conform", converter(construct<Conformer, NodePtr, std::string>), "type"_a,
        "advice"_a = "");
  nb::class_<LogicalType>(m, "LogicalType", "`value/logical.hpp` explains this and `LeafRule`.")
      .def("__init__", make_logical_type, "family"_a = "", "name"_a = "", "step"_a = 1,
           "per_second"_a = 1, "months"_a = false, "zone"_a = "none", "precision"_a = 0,
           "scale"_a = 0);
  nb::class_<LeafRule>(m, "LeafRule")
      .def("__init__", make_leaf_rule, "name"_a, "children"_a, "path"_a = "", "action"_a = "print",
           "source"_a = nb::none(), "target"_a = nb::none(), "rank"_a = 0);
  m.def("convert_leaves", converter(convert_leaves), "root"_a);
  m.def("round_to_float32", converter(stateless<round_to_float32>));
  m.def(
      "either",
      [](const Converter& first, const Converter& second) {
        return Converter{Form(first.takes).join(second.takes), Form(first.gives).join(second.gives),
                         either(first.giving(Form::ANY), second.giving(Form::ANY))};
      },
      "first"_a, "second"_a,
      "`second` for the rows that `first` refuses. Neither may be IDENTITY.");

  for (int tag = 0; tag < NUL; ++tag) DTYPE_NAMES[tag] = PyUnicode_InternFromString(TAG_NAME[tag]);
  m.def(
      "to_python",
      [](const Rows& values, std::optional<MakeArray> make_array) {
        List<nb::any> records;
        for (const Row& row : values.as(Form::VALUES).rows)
          records.append(to_object(value_at(row.data), make_array ? *make_array : nb::handle()));
        return records;
      },
      "values"_a, "make_array"_a = nb::none(),
      "Numbers and tensors go through `make_array(dtype, shape, data)`, or become plain Python.\n\n"
      "As plain Python, a narrow float is the float that it prints as.");
  m.def(
      "from_python",
      [](List<nb::any> records, const Rows* origins, std::optional<Unpack> unpack,
         Flag sized_floats) {
        Rows out(Form::VALUES, {});
        for (size_t at = 0; at < records.size(); ++at) {
          write_object(out.data, nb::object(records[at]).ptr(), unpack ? *unpack : nb::handle(),
                       sized_floats, 0);
          out.commit(origins ? origins->rows.at(at) : make_row(nullptr, 0, 0, at, 0));
          // The others are likely as large, and growing would copy them with the GIL held.
          if (!at) out.data.room(std::min<size_t>(out.data.size() * (records.size() - 1), 8 << 20));
        }
        out.finish();
        return out;
      },
      "records"_a, "origins"_a = nb::none(), "unpack"_a = nb::none(), "sized_floats"_a = false,
      "`unpack` turns any other object into plain Python, or a tuple of dtype, shape and data.\n\n"
      "With `sized_floats` a float is a float64, and not as loose as one in JSON.");
}

}  // namespace dscli

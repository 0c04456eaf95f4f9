// A libFuzzer harness for the kernel's parsers. An input is: target | setting | data.
// Beyond memory safety, each target checks what must hold of anything that it accepts.

#include <cstdio>
#include <tuple>

#include "example/decode.hpp"
#include "example/encode.hpp"
#include "json/scan.hpp"
#include "records/fields.hpp"
#include "reports/profile.hpp"
#include "tfrecord/framing.hpp"
#include "value/conform.hpp"

using namespace dscli;

namespace {

using Bytes = std::string;

void require(bool holds, const char* rule, Text a = {}, Text b = {}) {
  if (holds) return;
  std::fprintf(stderr, "broken rule: %s\n%s\n%s\n", rule, Bytes(a).c_str(), Bytes(b).c_str());
  std::abort();
}

// A copy of exactly the data's size, so that the sanitizer sees a read past its end.
struct Exact {
  std::unique_ptr<u8[]> data;
  size_t size;

  explicit Exact(Text text) : data(new u8[text.size()]), size(text.size()) {
    std::copy(text.begin(), text.end(), data.get());
  }
  Row row() const { return {data.get(), u32(size), 0, {}}; }
};

Bytes convert(const Convert& converter, Text input) {
  return Bytes(Converted(converter)(Exact(input).row()).text());
}

std::optional<Bytes> attempt(const Convert& converter, Text input) {
  try {
    return convert(converter, input);
  } catch (const Fault&) {
    return std::nullopt;
  }
}

Bytes demand(const Convert& converter, Text input, const char* rule) {
  try {
    return convert(converter, input);
  } catch (const Fault& fault) {
    require(false, rule, fault.field, fault.message);
    throw;
  }
}

bool copy_as_zlib(const u8* data, size_t size, Buffer& out) {
  out.append(data, size);
  return true;
}

struct Spec {
  Tag tag;
  const char *name, *path;
  i64 length;
  bool optional;
  Encoding encoding;
  int ragged_rank, cell_rank;
  std::vector<Spec> children;
};

// Written by seeds.py, so that the layouts are the product's own.
const std::vector<Spec> SPECS = {
#include "types.inc"
};

NodePtr node_of(const Spec& spec, Fit fit, bool json_as_text) {
  auto node = std::make_shared<Node>();
  node->tag = spec.tag, node->name = spec.name, node->path = spec.path;
  node->length = spec.length, node->optional = spec.optional;
  node->encoding = spec.encoding, node->ragged_rank = spec.ragged_rank,
  node->cell_rank = spec.cell_rank;
  node->fit = fit, node->json_as_text = json_as_text;
  for (const Spec& child : spec.children)
    node->children.push_back(node_of(child, fit, json_as_text));
  node->seal();
  return node;
}

struct Typed {
  Convert decode, encode, to_stored, to_fit[3];

  explicit Typed(const Spec& spec) {
    decode = ExampleDecoder(node_of(spec, EXACT, false), false, copy_as_zlib);
    encode = ExampleEncoder(node_of(spec, EXACT, false), copy_as_zlib);
    to_stored = Conformer(node_of(spec, EXACT, true), "");
    for (Fit fit : {EXACT, ADOPT, CAST}) to_fit[fit] = Conformer(node_of(spec, fit, false), "");
  }
};

const Typed& typed(u8 setting) {
  static const std::vector<Typed> all(SPECS.begin(), SPECS.end());
  return all[setting % all.size()];
}

// A tensor with no elements may still have billions of empty rows: slow to print, but no fault.
bool is_vast(const Value& value) {
  u64 rows = 1;
  for (int axis = 0; axis < value.rank && rows <= 4096; ++axis)
    rows *= std::max<u32>(1, value.dim(axis));
  bool vast = rows > 4096;
  for (Items items(value); value.tag == LIST && items.more();) vast |= is_vast(items.next());
  for (Members members(value); is_object(value.tag) && members.more();)
    vast |= is_vast(members.next().value);
  return vast;
}

// Whatever a decoder makes is a valid value, and prints as JSON that reads back.
Bytes check_value(const Bytes& value) {
  demand(validate_values(), value, "a decoded value is valid");
  if (is_vast(value_at(bytes_of(value)))) return "";
  const Bytes text = convert(print_json(), value);
  try {
    convert(parse_json(), text);
  } catch (const Fault& fault) {
    require(fault.message.find("nested too deeply") != Bytes::npos, "printed JSON parses", text,
            fault.message);
  }
  return text;
}

// What an Example accepts, it gives back.
void check_example_round_trip(const Typed& type, const Bytes& value) {
  const Bytes before = check_value(value);
  const auto stored = attempt(type.to_stored, value);
  const auto payload = stored ? attempt(type.encode, *stored) : std::nullopt;
  if (!payload || before.empty()) return;
  const Bytes after = check_value(demand(type.decode, *payload, "an encoded Example decodes"));
  require(before == after, "an Example keeps its value", before, after);
}

void check_conforming(u8 setting, const Bytes& value) {
  for (const Convert& fit : typed(setting).to_fit)
    if (const auto fitted = attempt(fit, value)) check_example_round_trip(typed(setting), *fitted);
}

void check_edits(const Bytes& value) {
  static const Bytes zero = convert(parse_json(), "0");
  static const NodePtr pairs =
      node_of({LIST, "", "", -1, false, NATIVE, 0, 0, {{I16, "", "", -1, false, NATIVE, 0, 0, {}}}},
              CAST, false);
  static const Convert edits[] = {
      round_to_float32(), choose_fields({"a", "b/c"}, true),    choose_fields({"a/b"}, false),
      nest_under("a"),    fill_field("a/b", zero, zero, false), decode_field("a", pairs)};
  for (const Convert& edit : edits)
    if (const auto edited = attempt(edit, value))
      demand(validate_values(), *edited, "an edited value is valid");
  Profile profile;
  size_t known = 0;
  profile.observe(value_at(bytes_of(value)), {}, known);
}

struct Scanned {
  std::vector<std::tuple<Bytes, u64, u64>> rows;
  Bytes fault;
};

template <class Scanner> Scanned scan(Scanner scanner, Text data, size_t step) {
  Scanned result;
  for (bool last = false; !last && result.fault.empty();) {
    const Exact chunk(data.substr(0, step));
    data.remove_prefix(chunk.size);
    last = !chunk.size;
    Batch batch;
    scanner.feed(chunk.data.get(), chunk.size, last, batch);
    batch.finish();
    for (const Row& row : batch.rows)
      result.rows.emplace_back(row.text(), u64(row.origin.index), row.origin.position);
    if (batch.fault)
      result.fault = std::to_string(batch.fault_at.origin.position) + ": " + batch.fault->message;
  }
  return result;
}

template <class Make> Scanned scan_two_ways(Make make_scanner, Text data, size_t step) {
  const Scanned whole = scan(make_scanner(), data, data.size()),
                cut = scan(make_scanner(), data, step);
  require(whole.rows == cut.rows && whole.fault == cut.fault, "chunk sizes do not matter",
          whole.fault, cut.fault);
  return whole;
}

// No mutation finds a checksum, so the data's first bytes say how to frame it and what to damage.
void fuzz_frames(u8 setting, Text data) {
  const size_t step = setting % 64 + 1;
  auto scanner_for = [&](Text file) {
    return [=] { return FrameScanner(0, 1000, setting & 64 ? file.size() : UINT64_MAX); };
  };
  scan_two_ways(scanner_for(data), data, step);
  if (data.size() < 11) return;
  Bytes file;
  size_t count = 0;
  for (Text rest = data.substr(11); !rest.empty(); ++count) {
    const Text payload = rest.substr(1, u8(rest[0]));
    file += convert(frame_record(), payload);
    rest.remove_prefix(1 + payload.size());
  }
  const Scanned sound = scan_two_ways(scanner_for(file), file, step);
  require(sound.fault.empty() && sound.rows.size() == count, "sound frames are read");
  u8 header[FRAME_HEADER];
  std::memcpy(header, data.data(), 8);
  store(header + 8, masked_crc(header, 8));
  const Bytes forged = Bytes(text_of(header, sizeof header)) + file;
  scan_two_ways(scanner_for(forged), forged, step);
  if (file.empty() || !data[10]) return;
  file[load<u16>(data.data() + 8) % file.size()] ^= data[10];
  require(!scan_two_ways(scanner_for(file), file, step).fault.empty(), "a changed byte is noticed");
}

void fuzz_loose_example(u8, Text data) {
  const Text kind = classify_payload(Exact(data).row().text());
  const auto example = attempt(decode_loose_example({}), data),
             sequence = attempt(decode_sequence_example(), data);
  if (example) check_value(*example), check_edits(*example);
  if (sequence) check_value(*sequence);
  if (const auto part = attempt(decode_loose_example({"a"}), data)) check_value(*part);
  require(kind != "example" || example, "what passes for an Example decodes");
  require(kind != "sequence" || sequence, "what passes for a SequenceExample decodes");
}

void fuzz_typed_example(u8 setting, Text data) {
  if (const auto value = attempt(typed(setting).decode, data))
    check_example_round_trip(typed(setting), *value);
}

void fuzz_json_scan(u8 setting, Text data) {
  const Scanned scanned =
      scan_two_ways([&] { return JsonScanner(0, 1 << 20, setting & 128); }, data, setting % 16 + 1);
  for (const auto& [line, index, number] : scanned.rows) {
    require(line.find_first_of("\r\n") == Bytes::npos, "a record is one line");
    const Bytes text = check_value(demand(parse_json(), line, "a scanned record parses"));
    if (const auto again = attempt(parse_json(), text))
      require(convert(print_json(), *again) == text, "printing is stable", text);
  }
}

void fuzz_json_conform(u8 setting, Text data) {
  if (const auto value = attempt(parse_json(), data))
    check_edits(*value), check_conforming(setting, *value);
}

void fuzz_packed_value(u8 setting, Text data) {
  const auto value = attempt(validate_values(), data);
  if (value && !check_value(*value).empty()) check_edits(*value), check_conforming(setting, *value);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size) {
  // seeds.py numbers the targets in this order.
  static constexpr void (*TARGETS[])(u8, Text) = {fuzz_frames,        fuzz_loose_example,
                                                  fuzz_typed_example, fuzz_json_scan,
                                                  fuzz_json_conform,  fuzz_packed_value};
  if (size >= 2) TARGETS[data[0] % std::size(TARGETS)](data[1], text_of(data + 2, size - 2));
  return 0;
}

// A libFuzzer harness for whatever in the kernel reads outside bytes.
// An input is: target | setting | data.
// Beyond memory safety, each target checks what must hold of anything that it accepts.

#include <cstdio>
#include <tuple>

#include "arrays/arrow.hpp"
#include "arrays/numpy.hpp"
#include "arrays/take.hpp"
#include "example/decode.hpp"
#include "example/encode.hpp"
#include "expressions/term.hpp"
#include "expressions/unicode.hpp"
#include "images/jpeg_crop.hpp"
#include "json/pick.hpp"
#include "records/arrays.hpp"
#include "records/decode.hpp"
#include "records/spans.hpp"
#include "reports/profile.hpp"
#include "reports/salvage.hpp"
#include "tar/framing.hpp"
#include "tar/members.hpp"
#include "text/cells.hpp"
#include "text/glance.hpp"
#include "text/rows.hpp"
#include "value/conform.hpp"

using namespace dscli;

namespace {

using Bytes = std::string;

void insist(bool holds, const char* rule, Text a = {}, Text b = {}) {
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
    insist(false, rule, fault.field, fault.message);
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
  u64 offset, width;
  bool swapped, zero_padded;
};

// Written by seeds.py, so that the layouts are the product's own.
const std::vector<Spec> SPECS = {
#include "types.inc"
};
const std::vector<Spec> NUMPY_SPECS = {
#include "dtypes.inc"
};

NodePtr node_of(const Spec& spec, Fit fit, bool json_as_text) {
  auto node = std::make_shared<Node>();
  node->tag = spec.tag, node->name = spec.name, node->path = spec.path;
  node->length = spec.length, node->optional = spec.optional;
  node->encoding = spec.encoding, node->ragged_rank = spec.ragged_rank,
  node->cell_rank = spec.cell_rank;
  node->offset = spec.offset, node->width = spec.width;
  node->swapped = spec.swapped, node->zero_padded = spec.zero_padded;
  node->fit = fit, node->json_as_text = json_as_text;
  for (const Spec& child : spec.children)
    node->children.push_back(node_of(child, fit, json_as_text));
  node->seal();
  return node;
}

struct Typed {
  NodePtr node;
  Convert decode, encode, to_stored, to_fit[3];

  explicit Typed(const Spec& spec) : node(node_of(spec, EXACT, false)) {
    decode = ExampleDecoder(node, false, copy_as_zlib);
    encode = ExampleEncoder(node, copy_as_zlib);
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
  demand(validate_values, value, "a decoded value is valid");
  if (is_vast(value_at(bytes_of(value)))) return "";
  const Bytes text = convert(print_json, value);
  try {
    convert(parse_json(), text);
  } catch (const Fault& fault) {
    insist(fault.message.find("nested too deeply") != Bytes::npos, "printed JSON parses", text,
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
  insist(before == after, "an Example keeps its value", before, after);
}

void check_conforming(u8 setting, const Bytes& value) {
  for (const Convert& fit : typed(setting).to_fit)
    if (const auto fitted = attempt(fit, value)) check_example_round_trip(typed(setting), *fitted);
}

void check_edits(const Bytes& value) {
  check_value(convert(as_arrays, value));
  static const Bytes zero = convert(parse_json(), "0");
  static const NodePtr pairs =
      node_of({LIST, "", "", -1, false, NATIVE, 0, 0, {{I16, "", "", -1, false, NATIVE, 0, 0, {}}}},
              CAST, false);
  static const Convert edits[] = {round_to_float32,
                                  choose_fields({"a", "b/c"}, true),
                                  choose_fields({"a/b"}, false),
                                  nest_under("a"),
                                  fill_field("a/b", zero, zero, false),
                                  decode_field("a", pairs, {}),
                                  decode_field("a", pairs, {"b", ""})};
  for (const Convert& edit : edits)
    if (const auto edited = attempt(edit, value))
      demand(validate_values, *edited, "an edited value is valid");
  Profile profile;
  size_t known = 0;
  profile.observe(value_at(bytes_of(value)), {}, known);
}

struct Scanned {
  std::vector<std::tuple<Bytes, u64, u64>> rows;
  Bytes fault;  // or every gap
};

template <class Scanner> Scanned scan(Scanner scanner, Text data, size_t step) {
  Scanned result;
  for (bool last = false; !last;) {
    const Exact chunk(data.substr(0, step));
    data.remove_prefix(chunk.size);
    last = !chunk.size;
    Batch batch;
    if constexpr (std::is_base_of_v<Salvager, Scanner>) {
      scanner.feed({chunk.data.get(), chunk.size}, last, false, batch);
      for (const Gap& gap : std::exchange(scanner.gaps, {}))
        result.fault += concat({gap.start, "-", gap.stop, ": ", gap.cause, "\n"});
    } else {
      scanner.feed({chunk.data.get(), chunk.size}, last, batch);
    }
    batch.finish();
    for (const Row& row : batch.rows)
      result.rows.emplace_back(row.text(), u64(row.origin.index), row.origin.position);
    if (!batch.fault) continue;
    result.fault = concat({batch.fault_at.origin.position, ": ", batch.fault->message});
    break;
  }
  return result;
}

template <class Make> Scanned scan_two_ways(Make make_scanner, Text data, size_t step) {
  const Scanned whole = scan(make_scanner(), data, data.size()),
                cut = scan(make_scanner(), data, step);
  insist(whole.rows == cut.rows && whole.fault == cut.fault, "chunk sizes do not matter",
         whole.fault, cut.fault);
  return whole;
}

// A salvager finds a gap exactly when a scanner finds a fault. This returns what it saves.
template <class MakeScanner, class MakeSalvager>
Scanned scan_and_salvage(MakeScanner scanner, MakeSalvager salvager, Text data, size_t step) {
  const Scanned strict = scan_two_ways(scanner, data, step),
                saved = scan_two_ways(salvager, data, step);
  insist(strict.fault.empty() == saved.fault.empty(), "salvage sees the same damage", strict.fault,
         saved.fault);
  if (strict.fault.empty()) insist(strict.rows == saved.rows, "salvage keeps sound records");
  return saved;
}

// What random access makes of bytes that an index calls one record.
template <class Parse> std::optional<Bytes> as_span(Parse parse, Text span) {
  Batch in, out;
  in.form = Form::BYTES;
  in.borrow({bytes_of(span), u32(span.size()), 0, {}});
  parse(in, out);
  out.finish();
  return out.fault ? std::nullopt : std::optional(Bytes(out.rows[0].text()));
}

// No mutation finds a checksum, so the data's first bytes say how to frame it and what to damage.
void fuzz_frames(u8 setting, Text data) {
  auto read = [&](Text file) {
    auto scanner = [&] { return FrameScanner(0, 1000, setting & 64 ? file.size() : UINT64_MAX); };
    return scan_and_salvage(scanner, [] { return FrameSalvager(0, 1000); }, file, setting % 64 + 1);
  };
  const u8* bytes = bytes_of(data);
  insist(crc32c(bytes, data.size()) == crc32c_by_table(bytes, data.size()), "both CRCs agree");
  read(data);
  as_span(unframe_records, data);
  insist(as_span(unframe_records, convert(frame_record, data)) == data, "a lone frame is read");
  if (data.size() < 11) return;
  Bytes file;
  size_t count = 0;
  for (Text rest = data.substr(11); !rest.empty(); ++count) {
    const Text payload = rest.substr(1, u8(rest[0]));
    file += convert(frame_record, payload);
    rest.remove_prefix(1 + payload.size());
  }
  const Scanned sound = read(file);
  insist(sound.fault.empty() && sound.rows.size() == count, "sound frames are read");
  u8 header[FRAME_HEADER];
  std::memcpy(header, bytes, 8);
  store(header + 8, masked_crc(header, 8));
  read(Bytes(text_of(header, sizeof header)) + file);
  if (file.empty() || !data[10]) return;
  file[load<u16>(bytes + 8) % file.size()] ^= data[10];
  const Scanned damaged = read(file);
  insist(!damaged.fault.empty(), "a changed byte is noticed");
  insist(damaged.rows.size() + 1 >= count, "a changed byte costs one record", damaged.fault);
}

void fuzz_loose_example(u8, Text data) {
  const Text kind = classify_payload(Exact(data).row().text());
  const auto example = attempt(decode_loose_example({}), data),
             sequence = attempt(decode_sequence_example(), data);
  if (example) check_value(*example), check_edits(*example);
  if (sequence) check_value(*sequence);
  if (const auto part = attempt(decode_loose_example({"a"}), data)) check_value(*part);
  insist(kind != "example" || example, "what passes for an Example decodes");
  insist(kind != "sequence" || sequence, "what passes for a SequenceExample decodes");
}

void fuzz_typed_example(u8 setting, Text data) {
  if (const auto value = attempt(typed(setting).decode, data))
    check_example_round_trip(typed(setting), *value);
}

void fuzz_json_scan(u8 setting, Text data) {
  const size_t step = setting % 16 + 1;
  auto scanner = [&] { return JsonScanner(0, 1 << 20, setting & 128); };
  auto salvager = [] { return LineSalvager(0, 1 << 20); };
  if (const auto value = as_span(first_json_values, data))
    check_value(demand(parse_json(), *value, "a span's value parses"));
  const Scanned scanned = setting & 128 ? scan_two_ways(scanner, data, step)
                                        : scan_and_salvage(scanner, salvager, data, step);
  for (const auto& [line, index, number] : scanned.rows) {
    insist(line.find_first_of("\r\n") == Bytes::npos, "a record is one line");
    const Bytes text = check_value(demand(parse_json(), line, "a scanned record parses"));
    if (const auto again = attempt(parse_json(), text))
      insist(convert(print_json, *again) == text, "printing is stable", text);
  }
}

void fuzz_json_conform(u8 setting, Text data) {
  attempt(JsonPicker({"a", "a_long_name"}), data);
  if (const auto value = attempt(parse_json(), data))
    check_edits(*value), check_conforming(setting, *value);
}

void fuzz_packed_value(u8 setting, Text data) {
  const auto value = attempt(validate_values, data);
  if (value && !check_value(*value).empty()) check_edits(*value), check_conforming(setting, *value);
}

void fuzz_numpy(u8 setting, Text data) {
  const NodePtr type = node_of(NUMPY_SPECS[setting % NUMPY_SPECS.size()], EXACT, false);
  const Convert decode = decode_numpy_rows(type), encode = encode_numpy_rows(type);
  Bytes row(data);
  row.resize(type->width);
  const auto value = attempt(decode, row);
  if (!value) return;
  check_value(*value), check_edits(*value);
  const Bytes again = convert(decode, demand(encode, *value, "a NumPy row encodes"));
  insist(again == *value, "a NumPy row keeps its value");
}

std::optional<Bytes> read_columns(NodePtr type, const std::vector<Bytes>& buffers) {
  const std::vector<Exact> exact(buffers.begin(), buffers.end());
  std::vector<ColumnView> views;
  for (size_t at = 0; at < exact.size(); at += 3)
    views.push_back(
        {exact[at].row().text(), exact[at + 1].row().text(), exact[at + 2].row().text()});
  Batch out;
  ColumnReader(type, views).read(1, 0, 0, false, out);
  Batch printed;
  ColumnReader(type, views).read(1, 0, 0, true, printed);
  insist(printed.rows.size() <= out.rows.size(), "only sound columns print");
  out.finish();
  return out.fault ? std::nullopt : std::optional(Bytes(out.rows[0].text()));
}

// Three bytes say which buffer to damage, where and how. A JSON value follows.
void fuzz_columns(u8 setting, Text data) {
  const Typed& type = typed(setting);
  const auto loose = data.size() < 3 ? std::nullopt : attempt(parse_json(), data.substr(3));
  const auto value = loose ? attempt(type.to_fit[CAST], *loose) : std::nullopt;
  const auto stored = value ? attempt(type.to_stored, *value) : std::nullopt;
  if (!stored) return;
  const Exact row(*stored);
  Batch in;
  in.borrow(row.row());
  ColumnBuilder builder(type.node);
  builder.add_rows(in);
  std::vector<Bytes> buffers;
  for (const Column& column : builder.columns)
    for (Text buffer :
         {column.nulls ? column.valid.text() : "", column.offsets.text(), column.data.text()})
      buffers.emplace_back(buffer);
  const auto back = read_columns(type.node, buffers);
  insist(back.has_value(), "built columns are read");
  // An absent field comes back as null.
  const Bytes before = check_value(*value), after = check_value(*back);
  insist(before == after || after.find("null") != Bytes::npos, "columns keep their value", before,
         after);

  const size_t which = u8(data[0]) % buffers.size(), step = which % 3 == 1 ? 8 : 1;
  Bytes& buffer = buffers[which];
  if (buffer.empty()) return;
  const size_t at = u8(data[1]) * step % buffer.size();  // a small offset, as pyarrow lets through
  if (data[2]) buffer[at] ^= data[2];
  else buffer.resize(at);
  if (const auto damaged = read_columns(type.node, buffers)) check_value(*damaged);
}

// Each byte of a program chooses an operation or a leaf, in prefix order.
struct Program {
  Text bytes;

  size_t choose(size_t count) {
    const u8 byte = bytes.empty() ? 0 : bytes[0];
    bytes.remove_prefix(!bytes.empty());
    return byte % count;
  }

  static Term made(Operation operation, std::vector<Term> operands, std::string detail = {}) {
    Term term;
    term.operation = operation, term.operands = std::move(operands), term.detail = detail;
    return term;
  }

  Meanings meanings() {
    using L = LogicalType;
    static const L TYPES[] = {{L::TIMESTAMP, "us", 1, 1000000},
                              {L::TIMESTAMP, "ns", 1, 1000000000, false, L::UTC},
                              {L::DATE, "D", 86400},
                              {L::DATE, "M", 1, 1, true},
                              {L::TIME, "ms", 1, 1000},
                              {L::DURATION, "15m", 900},
                              {L::DURATION, "as", 1, 1000000000000000000},
                              {L::DURATION, "Y", 12, 1, true},
                              {L::DECIMAL, "decimal", 1, 1, false, L::NO_ZONE, 10, 2}};
    return {{"", TYPES[choose(std::size(TYPES))]}};
  }

  // `variables` is the number of loops around it.
  Term term(int depth = 0, size_t variables = 0) {
    static constexpr const char* PATHS[] = {"a", "b", "c", "a/b", "a/a", "value"};
    static constexpr const char* CONSTANTS[] = {"0",
                                                "-1",
                                                "3",
                                                "0.5",
                                                "true",
                                                "null",
                                                "NaN",
                                                "1e308",
                                                "-9223372036854775808",
                                                "18446744073709551615",
                                                "170141183460469231731687303715884105727",
                                                "\"\"",
                                                "\"a\\u00e9\"",
                                                "\"1.50\"",
                                                "\"P1D\"",
                                                "\"2024-01-31\"",
                                                "[]",
                                                "[1,[2]]"};
    auto several = [&](size_t count) {
      std::vector<Term> operands;
      while (count--) operands.push_back(term(depth + 1, variables));
      return operands;
    };
    const Operation operation = Operation(choose(depth < 4 ? OPERATIONS : MEMBER));
    if (operation >= CHAIN && operation <= NOT_IN)
      return made(CHAIN,
                  {term(depth + 1, variables), made(std::max(operation, EQUAL), several(1))});
    Term found = made(operation, {});
    switch (operation) {
      case VARIABLE:
        if (variables) return found.slot = choose(variables), found;
        [[fallthrough]];
      case CONSTANT:
        return made(CONSTANT, {}, convert(parse_json(), CONSTANTS[choose(std::size(CONSTANTS))]));
      case FIELD:
      case MEMBER:
        return made(operation, several(operation == MEMBER), PATHS[choose(std::size(PATHS))]);
      case SLICE: return made(operation, several(4));
      case IF: return made(operation, several(3));
      case MIN:
      case MAX: return made(operation, several(1 + choose(2)));
      // Searches need Python, and clauses and targets come with their loop.
      case SEARCH:
      case ASK:
      case ATTEMPT:
      case UNPACK:
      case CALL: {
        const auto& table = *std::array{&CONVERSIONS, &LIST_FUNCTIONS, &TEXT_METHODS}[choose(3)];
        const Text name = table[choose(table.size())].name;
        return made(CALL, several(1 + choose(4)), std::string(name));
      }
      case FOR:
      case WHEN:
      case COMPREHENSION:
      case GENERATOR: {
        Term target = made(VARIABLE, {}), items = term(depth + 1, variables);
        target.slot = variables++;
        if (operation == FOR) target = made(UNPACK, {target, target});
        Term body = operation == WHEN ? made(WHEN, several(2)) : term(depth + 1, variables);
        return made(operation == GENERATOR ? GENERATOR : COMPREHENSION,
                    {made(FOR, {target, items, body})});
      }
      case CONTAINER:
      case SCALAR:
        found.reading.kind = std::make_shared<std::atomic<Reading::Kind>>(Reading::Kind(choose(3)));
        break;
      case LIFT:
      case LOWER: found.meanings = meanings(); break;
      default: break;
    }
    found.operands = several(operation != NOT && operation <= POWER ? 2 : 1);
    return found;
  }
};

// Sixteen bytes of program, and then a record: JSON, a packed value or an Example.
void fuzz_expression(u8 setting, Text data) {
  static const Convert decoders[] = {parse_json(), validate_values, decode_loose_example({})};
  constexpr size_t LIMIT = 512;  // so that nested loops over a range end soon
  Program program{data.substr(0, 16)};
  const auto record = attempt(decoders[setting % 3], data.substr(program.bytes.size()));
  if (!record || is_vast(value_at(bytes_of(*record)))) return;
  const Term stored = Program::made(LOWER, {Program::made(CALL, {program.term()}, "storable")});
  if (const auto result = attempt(evaluate_expression(stored, LIMIT, {}), *record))
    check_value(*result);
}

// The data is a tar, or the content of its one member, so that no checksum stands in the way.
void fuzz_tar(u8 setting, Text data) {
  static constexpr Text NAMES[] = {"a.npy", "a.json", "a.cls", "a.txt"};
  Buffer made;
  if (setting % 6 < 4) tar::write_member(made, NAMES[setting % 6], data);
  if (setting % 6 == 4) tar::write_plain_member(made, "pax", data, 'x');
  if (setting % 6 == 4) tar::write_member(made, "a.bin", "");
  if (setting % 6 == 5) made.append(data);
  made.zeros(2 * tar::BLOCK);
  const auto scanner = [] { return tar::Scanner(0, 1 << 16); };
  const auto lone = [](const Batch& in, Batch& out) { tar_records(in, 1 << 16, out); };
  if (const auto members = as_span(lone, made.text())) check_value(*members);
  for (const auto& row : scan_two_ways(scanner, made.text(), 1 + 5 * setting).rows) {
    check_value(std::get<0>(row));
    if (const auto value = attempt(tar::Decoder(nullptr, {}, false), std::get<0>(row)))
      check_value(*value);
  }
}

void fuzz_tensor(u8, Text data) {
  const Exact exact(data);
  if (describe_tensor(exact.row().text()).empty() && data.size() % 8) return;  // filling is slow
  Buffer value;
  write_text(value, BYTES, data);
  if (const auto made = attempt(parse_tensors("value"), value.text()))
    demand(validate_values, *made, "a parsed tensor is valid");
}

void fuzz_csv(u8 setting, Text data) {
  const Exact exact(data);
  const Text text = exact.row().text();
  const CsvDialect dialect{',', setting & 4 ? -1 : '"', bool(setting & 64), bool(setting & 8),
                           !(setting & 128)};
  CsvRows rows;
  find_csv_rows(text, 1, dialect, setting & 16, rows);
  const size_t count = rows.bounds.size() / 8 - 1;
  std::vector<TextColumn> columns(1 + setting % 4);
  const bool is_split = split_csv(text, rows.bounds.text(), dialect, columns);
  std::vector<ColumnSorts> sorts;
  const Bytes is_text(columns.size(), char(setting & 32));
  const bool passes = glance_at_csv(text, rows.bounds.text(), dialect, is_text, sorts);
  const size_t sound = find_ragged(text, rows.bounds.text(), dialect, columns.size()).first;
  insist(passes == is_split && (sound == count) == is_split, "all agree on ragged rows", text);
  if (!is_split) return;
  for (const TextColumn& column : columns) {
    Buffer numbers;
    parse_numbers({}, column.offsets.text(), column.data.text(), count, setting & 32 ? F64 : I64,
                  numbers);
    const Exact cells(column.data.text());
    const CellsView view{column.valid.text(), column.offsets.text(), cells.row().text(), 0};
    ChunkedColumn chunked(64, true);
    chunked.check(view, count), chunked.add(view);
    std::vector<CellPlace> all;
    for (u32 row = 0; row < count; ++row) all.push_back({0, row});
    TakenCells taken;
    chunked.take(all, taken);
    insist(taken.offsets.text() == view.offsets && taken.data.text() == view.data,
           "taking every cell changes nothing", text);
  }
}

void fuzz_jpeg(u8 setting, Text text) {
  Region region{size_t(setting % 4 * 8), size_t(setting / 4 % 4 * 8), 0, 0};
  region.right = region.left + 1 + setting / 16 % 4 * 8,
  region.bottom = region.top + 1 + setting / 64 * 8;
  Buffer once, twice;
  if (!JpegCropper().crop({bytes_of(text), text.size()}, region, once)) return;
  Region all{0, 0, SIZE_MAX, SIZE_MAX};
  insist(JpegCropper().crop({once.data(), once.size()}, all, twice), "a crop is sound", text);
}

}  // namespace

void dscli::heed_interrupts() {}

// There is no Python to ask. These made-up characters reach every branch.
void dscli::describe_characters(u32 first, CharacterBlock& block) {
  for (u32 point = first; point < first + BLOCK_SIZE; ++point)
    block[point - first] = {{point}, {point, point}, Character::Casing(point % 3),
                            -1,      point % 5 == 0, point % 2 == 0};
}

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size) {
  // seeds.py numbers the targets in this order.
  static constexpr void (*TARGETS[])(u8, Text) = {
      fuzz_frames,       fuzz_loose_example, fuzz_typed_example, fuzz_json_scan,  fuzz_json_conform,
      fuzz_packed_value, fuzz_numpy,         fuzz_columns,       fuzz_expression, fuzz_tar,
      fuzz_csv,          fuzz_tensor,        fuzz_jpeg};
  if (size >= 2) TARGETS[data[0] % std::size(TARGETS)](data[1], text_of(data + 2, size - 2));
  return 0;
}

// Edits to single records: choosing, naming and filling fields.
#pragma once

#include "json/print.hpp"
#include "value/node.hpp"
#include "value/paths.hpp"

namespace dscli {

// The paths that continue below `key`, as seen from there.
inline Paths paths_below(const Paths& paths, Text key) {
  Paths below;
  for (const std::string& path : paths)
    if (lies_under(path, key)) below.push_back(path.substr(key.size() + 1));
  return below;
}

// Keeps the fields at `paths`, or all the others.
inline void write_chosen(const Value& value, const Paths& paths, bool keep, Buffer& out) {
  if (value.tag == LIST)
    return write_each_item(value, out,
                           [&](const Value& item) { write_chosen(item, paths, keep, out); });
  if (!is_object(value.tag)) return write_value(out, value);
  const size_t start = open_container(out, value.tag);
  size_t count = 0;
  for (const Member& member : Members(value)) {
    bool named = false, entered = false;
    for (const std::string& path : paths) {
      named |= same_text(path, member.key) || lies_under(member.key, path);
      entered |= lies_under(path, member.key);
    }
    entered &= !named && (is_object(member.value.tag) || member.value.tag == LIST);
    if (!entered && named != keep) continue;
    write_key(out, member.key);
    if (entered) write_chosen(member.value, paths_below(paths, member.key), keep, out);
    else write_value(out, member.value);
    ++count;
  }
  close_container(out, start, count);
}

inline Convert choose_fields(Paths paths, bool keep) {
  return [paths, keep](const Row& row, Buffer& out) {
    const Value record = value_at(row.data);
    if (is_object(record.tag)) write_chosen(record, paths, keep, out);
    else if (is_wanted(paths, BARE_NAME) == keep) write_value(out, record);
    else close_container(out, open_container(out, STRUCT), 0);
  };
}

// The record becomes the one field `name`. Its fields stay fields, so `batch` descends into them.
inline Convert nest_under(std::string name) {
  return [name](const Row& row, Buffer& out) {
    Value record = value_at(row.data);
    if (record.tag == OBJECT) record.tag = STRUCT;
    write_lone_field(out, name, record);
  };
}

// Adds `tfds_id`: the prefix of the record's file, then its number there.
inline Convert add_tfds_id(std::unordered_map<u32, std::string> prefixes) {
  auto shared = std::make_shared<const decltype(prefixes)>(std::move(prefixes));
  return [shared, id = Buffer()](const Row& row, Buffer& out) mutable {
    const size_t start = open_container(out, STRUCT);
    size_t count = 1;
    for_each_field(value_at(row.data), [&](const Member& member) {
      if (member.key == "tfds_id")
        fail(CONFLICT, "the record already has this field; leave out --add-tfds-id", member.key);
      write_key(out, member.key);
      write_value(out, member.value);
      ++count;
    });
    id.clear();
    id.append(shared->at(row.source));
    id.advance_to(print_integer(id.room(NUMBER_ROOM), row.origin.index));
    write_key(out, "tfds_id");
    write_text(out, STRING, id.text());
    close_container(out, start, count);
  };
}

// Rewrites the value at `path` with `edit(value, out)`. `create` edits an absent one as null.
template <class Edit>
void write_edited(const Value& value, Text path, bool create, Buffer& out, Edit& edit) {
  if (value.tag == LIST)
    return write_each_item(value, out,
                           [&](const Value& item) { write_edited(item, path, create, out, edit); });
  if (!is_object(value.tag)) return write_value(out, value);
  const size_t start = open_container(out, value.tag);
  bool found = false;
  for (const Member& member : Members(value)) {
    write_key(out, member.key);
    if (same_text(member.key, path)) {
      edit(member.value, out);
      found = true;
    } else if (lies_under(path, member.key) &&
               (member.value.tag == LIST || is_object(member.value.tag))) {
      write_edited(member.value, path.substr(member.key.size() + 1), create, out, edit);
      found = true;
    } else {
      write_value(out, member.value);
    }
  }
  if (create && !found) {
    write_key(out, path);
    edit(Value(), out);
  }
  close_container(out, start, value.count + (create && !found));
}

template <class Edit> Convert edit_field(std::string path, bool create, Edit edit) {
  return [=](const Row& row, Buffer& out) mutable {
    const Value record = value_at(row.data);
    if (is_object(record.tag)) write_edited(record, path, create, out, edit);
    else if (path == BARE_NAME) edit(record, out);
    else write_value(out, record);
  };
}

inline void write_filled(const Value& value, const Value& inside, Buffer& out) {
  if (value.tag == LIST)
    write_each_item(value, out, [&](const Value& item) { write_filled(item, inside, out); });
  else write_value(out, value.tag == NUL ? inside : value);
}

inline Convert fill_field(std::string path, std::string whole, std::string inside,
                          bool as_feature) {
  if (as_feature && is_list(Tag(whole[0]))) whole[0] |= FEATURE_BIT;
  return edit_field(path, true, [=](const Value& value, Buffer& out) {
    if (value.tag == NUL) out.append(whole);
    else write_filled(value, value_at(bytes_of(inside)), out);
  });
}

// Which of `paths` some record of the batch has, as a field or as the parent of one.
inline std::vector<bool> find_paths(const Batch& in, const Converter& decode, const Paths& paths,
                                    Batch& status) {
  std::vector<bool> found(paths.size());
  size_t left = paths.size();
  Converted decoded(decode.giving(Form::VALUES, in));
  Buffer scratch;
  for_each_row(in, status, [&](const Row& row) {
    if (!left) return;
    const Value record = value_at(decoded(row).data);
    for (size_t i = 0; i < paths.size(); ++i) {
      if (found[i]) continue;
      bool has = find_field(record, paths[i], scratch).has_value();
      for_each_field(record,
                     [&](const Member& member) { has |= lies_under(member.key, paths[i]); });
      found[i] = has;
      left -= has;
    }
  });
  return found;
}

}  // namespace dscli

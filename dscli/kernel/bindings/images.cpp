// What `resize` needs: cropping JPEGs, scaling pixels, and putting the results into their records.
#include "bindings/python.hpp"
#include "images/jpeg_crop.hpp"
#include "images/scale.hpp"
#include "records/select.hpp"

namespace dscli {
namespace {

using Box = std::tuple<double, double, double, double>;
constexpr size_t LONGEST = 1 << 28;

nb::bytes scale_pixels(Borrowed pixels, size_t width, Box box, std::pair<size_t, size_t> size,
                       std::pair<bool, bool> mirrors) {
  require(width && width < LONGEST && pixels.size % (3 * width) == 0, "these are no rows of RGB");
  const size_t height = pixels.size / (3 * width);
  const auto [left, top, right, bottom] = box;
  require(0 <= left && left < right && right <= width && left <= width - 1e-6 &&  //
              0 <= top && top < bottom && bottom <= height && top <= height - 1e-6,
          "the box must lie inside the image");
  require(size.first - 1 < LONGEST && size.second - 1 < LONGEST, "a side is out of range");
  const auto scaled = nb::steal<nb::bytes>(
      owned(PyBytes_FromStringAndSize(nullptr, 3 * size.first * size.second)).release());
  u8* out = reinterpret_cast<u8*>(PyBytes_AS_STRING(scaled.ptr()));
  without_gil([&] {
    Resampling across(width, std::get<0>(box), std::get<2>(box), size.first);
    Resampling down(height, std::get<1>(box), std::get<3>(box), size.second);
    if (mirrors.first) std::reverse(across.lines.begin(), across.lines.end());
    if (mirrors.second) std::reverse(down.lines.begin(), down.lines.end());
    scale(pixels.data, width, across.lines, down.lines, out);
  });
  return scaled;
}

using Corners = std::tuple<size_t, size_t, size_t, size_t>;

std::optional<std::pair<nb::bytes, Corners>> crop_jpeg(Borrowed jpeg, Corners box) {
  Region part{std::get<0>(box), std::get<1>(box), std::get<2>(box), std::get<3>(box)};
  Buffer file;
  bool is_cropped = false;
  without_gil([&] { is_cropped = JpegCropper().crop({jpeg.data, jpeg.size}, part, file); });
  if (!is_cropped) return {};
  return {{nb::bytes(file.data(), file.size()), {part.left, part.top, part.right, part.bottom}}};
}

void set_values(const Batch& in, std::string path, const Batch& fields, Batch& out) {
  require(in.as(Form::VALUES).rows.size() == fields.as(Form::VALUES).rows.size(),
          "each record needs a value");
  out.form = Form::VALUES;
  out.data.room(in.bytes + fields.bytes);
  const Row* next = fields.rows.data();
  Buffer scratch;
  for_each_row(in, out, [&](const Row& row) {
    const Value record = value_at(row.data), field = value_at(next++->data);
    if (!is_object(record.tag) && path == BARE_NAME) write_value(out.data, field);
    else write_with_field(as_record(record, scratch), path, field, {}, path, out.data);
    out.commit(row);
  });
}

}  // namespace

DSCLI_COLD void bind_images(nb::module_& m) {
  m.def("scale_pixels", scale_pixels, "pixels"_a, "width"_a, "box"_a, "size"_a, "mirrors"_a,
        "The RGB pixels in a box (left, top, right, bottom), at a new width and height.");
  m.def("crop_jpeg", crop_jpeg, "jpeg"_a, "box"_a,
        "A JPEG of the blocks that cover a box, and their own box. None if it is odd or damaged.");
  m.def("set_values", filling(set_values), "values"_a, "path"_a, "fields"_a,
        "Each record's field becomes its value of `fields`.");
}

}  // namespace dscli

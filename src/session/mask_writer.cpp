#include "mask_writer.h"

#include <algorithm>
#include <set>

#include "convoy/io/hdf5/h5.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/output_names.h"

namespace convoy {
namespace {

class MaskWriter final : public PredictionWriter {
 public:
  MaskWriter(Path folder, const std::vector<CaseFiles>& inputs, const Tree& preprocessing)
      : folder_(std::move(folder)), inputs_(inputs), preprocessing_(preprocessing) {
    require_empty_folder(folder_, ".csv or .h5");
  }

  void add(const Prediction& prediction) override {
    if (prediction.is_skipped()) return;
    const CaseFiles& source = inputs_[prediction.row];
    const Extents extents = extents_in(prediction.extents, prediction.extents.size());
    write_file(folder_ / source.name,
               encode_mask(source, extents, prediction.classes, preprocessing_));
  }

 private:
  Path folder_;
  const std::vector<CaseFiles>& inputs_;
  const Tree& preprocessing_;
};

/// Empty where the name, which any program may have stored, would not give a file in the folder.
Path png_name_for(const std::string& name) {
  const std::string stem = name.substr(0, name.size() - image_extension_length(name));
  const Path path = Path(stem + ".png").lexically_normal();
  const bool is_sound =
      Path(stem).has_filename() && !has_control_character(stem) && h5::leads_down(path);
  return is_sound ? path : Path();
}

}  // namespace

std::vector<CaseFiles> png_masks_for_rows(const Path& dataset, const InputNames& names) {
  const std::vector<Path> own = transformed(names.recorded, png_name_for);
  const std::set<Path> distinct(own.begin(), own.end());
  const bool are_named = std::ssize(distinct) == names.count && !distinct.contains(Path());
  std::vector<CaseFiles> inputs(names.count);
  for (int64_t row = 0; row < names.count; ++row) {
    inputs[row] = {{dataset}, are_named ? own[row] : numbered_png("", row, names.count)};
  }
  return inputs;
}

std::unique_ptr<PredictionWriter> make_mask_writer(const Path& folder,
                                                   const std::vector<CaseFiles>& inputs,
                                                   const Tree& preprocessing) {
  return std::make_unique<MaskWriter>(folder, inputs, preprocessing);
}

}  // namespace convoy

// What a conversion does to each image or volume, in the order that docs/datasets.md gives.
#pragma once

#include "convoy/convert/convert.h"
#include "convoy/io/image/image.h"

namespace convoy {

/// The steps after `without_alpha`. Throws InputError, with only the cause, where the steps do not
/// suit the image.
Image preprocessed(Image image, const Preprocessing& steps);

/// The format that preprocessed() would give. It throws as that does.
ImageFormat preprocessed_format(const ImageOutline& image, const Preprocessing& steps);

/// The classes of the `image`'s positions follow its scaling, by nearest neighbour. Padding gets
/// the class 0.
std::vector<uint16_t> preprocessed_mask(std::vector<uint16_t> mask, const ImageOutline& image,
                                        const Preprocessing& steps);

/// The spacing that a case has after the steps. Scaling to --size alone leaves each case one that
/// nobody chose, so it then counts as unknown.
std::array<double, 3> preprocessed_spacing(const ImageOutline& image, const Preprocessing& steps);

/// Whether they agree within 1% along each axis.
bool is_same_spacing(const std::array<double, 3>& first, const std::array<double, 3>& second);

/// "2.5x0.7x0.7".
std::string describe_spacing(const std::array<double, 3>& spacing);

/// For a dataset's record, where the result has that `format`.
Tree describe_preprocessing(const Preprocessing& steps, const ImageFormat& format);

/// Whether convoy 0.1.0 wrote that record. It dropped alpha, and read TIFF files in another way.
bool is_legacy_record(const Tree& record);

/// The steps in such a record; none in a null one. Throws InputError.
Preprocessing read_preprocessing_record(const Tree& record);

}  // namespace convoy

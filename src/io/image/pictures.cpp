#include "convoy/io/image/pictures.h"

#include <algorithm>

#include "convoy/base/error_context.h"
#include "convoy/io/image/alpha.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/image/file_set.h"

namespace convoy {

Picture picture_of(const Image& image) {
  const ImageFormat& format = image.format;
  Picture picture{format.height, format.width, format.channels,
                  std::vector<float>(format.values())};
  const float per_level = format.type == DType::u16 ? 257 : 1;
  for (int64_t i = 0; i < format.values(); ++i) picture.values[i] = image.value(i) / per_level;
  return picture;
}

Image image_of(const Picture& picture) {
  Image image({picture.height, picture.width, picture.channels});
  for (int64_t i = 0; i < image.format.values(); ++i) image.set_value(i, picture.values[i]);
  return image;
}

Picture read_picture(const Path& file) {
  return while_reading(file, [&] {
    const Image image =
        without_alpha(decode_image(read_image_file(*open_stream(file)), {}), "white");
    if (image.format.is_volume()) throw InputError("it is a volume; give 2-D images");
    if (image.format.type == DType::f32) {
      throw InputError("its pixels are floats, whose range is unknown; save it in 8 or 16 bits");
    }
    return picture_of(image);
  });
}

std::vector<Path> list_pictures(const Path& folder) {
  const std::unique_ptr<FileSet> files = open_folder(folder);
  std::vector<Path> paths;
  for (const FileEntry& entry : files->entries()) {
    if (entry.is_image) paths.emplace_back(entry.path);
  }
  if (paths.empty()) throw InputError("{} holds no images", folder);
  std::sort(paths.begin(), paths.end());
  return paths;
}

void write_png(const Path& file, const Picture& picture) {
  write_file(file, encode_png(image_of(picture)));
}

}  // namespace convoy

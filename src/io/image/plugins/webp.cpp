#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "convoy/base/error.h"
#include "convoy/io/image/codec.h"
#include "plugins.h"

namespace convoy {
namespace {

int orientation_in(const WebPDemuxer* file) {
  WebPChunkIterator found{};
  if (WebPDemuxGetChunk(file, "EXIF", 1, &found) == 0) return 1;
  const int orientation =
      exif_orientation({reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size});
  WebPDemuxReleaseChunkIterator(&found);
  return orientation;
}

/// The animation decoder also takes still pictures, and puts a small first frame on its canvas.
Image decode_webp(std::string_view file, const DecodeOptions& /*options*/) {
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK) {
    throw InputError("bad WebP data: its header is damaged");
  }
  const bool has_alpha = features.has_alpha != 0 || features.has_animation != 0;
  const ImageFormat format{features.height, features.width, has_alpha ? 4 : 3};
  check_pixel_count(format);
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0) {
    throw InputError("bad WebP data: it is truncated or corrupt");
  }
  Image image(format);
  if (has_alpha) image.alpha = last_channel_as_alpha(format);
  for (int64_t pixel = 0; pixel < format.height * format.width; ++pixel) {
    std::copy_n(rgba + 4 * pixel, format.channels, &image.bytes[format.channels * pixel]);
  }
  image = turn_upright(std::move(image), orientation_in(WebPAnimDecoderGetDemuxer(decoder.get())));
  if (WebPAnimDecoderHasMoreFrames(decoder.get()) != 0) image.caveat = first_frame_caveat;
  return image;
}

}  // namespace
}  // namespace convoy

extern "C" const convoy::Codec* convoy_webp_plugin() {
  static const convoy::Codec codec{convoy::decode_webp};
  return &codec;
}

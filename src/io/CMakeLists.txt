convoy_module(io FOLDERS text text/bpe USES base PRIVATE ZLIB::ZLIB Iconv::Iconv utf8proc PCRE2
  Threads::Threads)

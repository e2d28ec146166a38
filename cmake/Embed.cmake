include_guard()

# convoy_embed_toml(output folder)
# Writes the initialisers {"name", "text"} of the folder's TOML files to `output` in the build
# folder, so that the program has them wherever it is copied to.
function(convoy_embed_toml output folder)
  file(GLOB paths CONFIGURE_DEPENDS ${folder}/*.toml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
  set(entries "")
  foreach(path ${paths})
    get_filename_component(name ${path} NAME_WE)
    file(READ ${path} text)
    string(APPEND entries "{\"${name}\", R\"toml(${text})toml\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "@entries@" @ONLY)
endfunction()

# convoy_embed_words(output path)
# Writes a file of 32-bit words to `output` in the build folder, as one string literal.
function(convoy_embed_words output path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)(..)(..)(..)" [[\\x\1\\x\2\\x\3\\x\4]] escaped "${hex}")
  file(CONFIGURE OUTPUT ${output} CONTENT "\"@escaped@\"\n" @ONLY)
endfunction()

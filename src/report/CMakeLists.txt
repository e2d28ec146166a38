# The program carries the style sheet, and copies it into each page.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS style.css)
file(READ style.css style)
file(CONFIGURE OUTPUT style.inc CONTENT "R\"style(@style@)style\"\n" @ONLY)

convoy_module(report USES cluster)
target_include_directories(convoy_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

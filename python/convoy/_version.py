"""The version of this package and of the program. CMakeLists.txt reads the line below."""

__version__ = "0.2.0"

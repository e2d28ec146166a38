"""Small modules, which module_fixtures.py saves as fixtures."""

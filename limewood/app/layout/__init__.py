"""The shell around the pages, and the modules that appear above all of them."""

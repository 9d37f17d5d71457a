"""Reading and writing: tables, h5mu files, MuData slots and serialised models."""

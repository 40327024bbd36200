"""The release version, and the format version of stored scenarios and results."""

VERSION = "0.1.0"
FORMAT_VERSION = 1

//! Bootstrap, host lists and the gasnetrun program.

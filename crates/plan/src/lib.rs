//! Models and observed state to changes, without I/O.

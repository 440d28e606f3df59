//! Tests of the binding choices.

//! A stand-in for the AWS APIs that albatross calls, with a data plane.

//! Kubernetes objects and cloud facts to models, without I/O.

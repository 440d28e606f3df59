//! The resource graph, its names and tags, and what is known of the cloud.

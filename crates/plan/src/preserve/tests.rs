//! What [`graft`](super::graft) keeps, and what it lets the other members change.

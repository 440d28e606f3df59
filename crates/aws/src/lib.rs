//! The only user of the AWS SDK: inventory, facts, execution and scheduling.

//! Wharfie's engine: jobs, deployments and state.

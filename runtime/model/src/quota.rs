//! Judging what a namespace takes in against its ceilings.

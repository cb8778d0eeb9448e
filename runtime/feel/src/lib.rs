//! The subset of Camunda's FEEL that connectors use.

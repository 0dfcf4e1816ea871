//! Updates, feedback and telemetry.

//! `/upgrade`, `/install`, `/release-notes`, `/feedback` and `/telemetry`.

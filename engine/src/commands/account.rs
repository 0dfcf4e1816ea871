//! `/login` and `/logout`.

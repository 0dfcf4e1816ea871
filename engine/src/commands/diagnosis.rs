//! `/doctor`, `/env`, `/ide` and `/onboarding`.

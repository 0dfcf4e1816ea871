//! What biu can find out about its own set-up.

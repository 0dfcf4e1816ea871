//! `biu bridge` and `biu serve`, through plain HTTP and WebSocket clients.

mod access;
mod agui;
mod ceiling;
mod coding;
mod daemon;
mod native;
mod page;
mod prompts;
mod reconnects;
mod routes;

//! Formats for talking to other programs. Nothing here knows the kernel's formats.

pub mod finding_json;
pub mod http_client;
pub mod http_server;

pub mod json_reader;
pub mod json_writer;
pub mod protobuf;
pub mod tar;

//! A run as a summary, as JSON, and as a page. The page's script and styles are in `web`.

pub mod brief;
mod changes;
mod cost;
pub mod export;
mod figures;
pub mod folded;
pub mod following;
pub mod json;
mod marks;
mod notes;
mod ongoing;
pub mod page;
mod page_data;
mod points;
pub mod summary;
mod tables;
pub mod text;
pub mod usage;

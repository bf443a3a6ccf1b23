mod contract;
mod folder;
mod ranker;
mod re2llm;
mod srlf;
mod support;

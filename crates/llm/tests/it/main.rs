mod client;
mod engine;
mod families;

/// Values from Hugging Face transformers, written by reference.py.
fn reference<T: serde::de::DeserializeOwned>(key: &str) -> T {
    let all: serde_json::Value = serde_json::from_str(include_str!("../reference.json")).unwrap();
    serde_json::from_value(all[key].clone()).unwrap()
}

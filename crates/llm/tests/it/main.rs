mod client;
mod engine;
mod families;

/// Values from Hugging Face transformers, written by reference.py.
fn reference<T: serde::de::DeserializeOwned>(key: &str) -> T {
    let all: serde_json::Value = serde_json::from_str(include_str!("../reference.json")).unwrap();
    serde_json::from_value(all[key].clone()).unwrap()
}

/// The GPU with the feature `cuda`, and otherwise the same code on the CPU.
fn floats() -> reflectrec_llm::embedded::Processor {
    reflectrec_llm::embedded::Processor::Candle(candle_core::Device::cuda_if_available(0).unwrap())
}

//! The ways in which real servers differ.

use serde_json::{Value, json};

use crate::mock::{Mock, Reply, Request, Respond, http, refusal};
use crate::{KEY, Shop, TRAIN};

const QUERY: &str = r#"{"items": ["0002", "0010"], "candidates": ["0003", "0011", "0004", "0005"]}"#;

/// A model with a listwise judge, which no call was spent on.
fn untaught(settings: &str) -> Shop {
    let shop = Shop::of(10);
    shop.write("s.toml", settings);
    shop.run(&format!(
        "{TRAIN} --method re2llm --max-llm-tokens 0 --config s.toml {}",
        Mock::plain().flags()
    ));
    shop
}

fn ask(shop: &Shop, url: &str, query: &str) -> Value {
    shop.write("q.jsonl", query);
    shop.json(&format!("recommend model --input q.jsonl --config s.toml --llm-url {url}"))
}

/// The server's own ranking must come through. Returns what it was sent.
fn ranks(respond: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Vec<Request> {
    let mock = Mock::new(respond);
    let answer = ask(&untaught(""), &mock.url, QUERY);
    assert!(answer["mode"] == "deep" && answer["items"][0]["id"] == "0011", "{answer}");
    mock.take()
}

fn falls_back(respond: impl Fn(&Request) -> Reply + Send + Sync + 'static, cause: &str) -> usize {
    let mock = Mock::new(respond);
    let answer = ask(&untaught("server.retries = 1"), &mock.url, QUERY);
    assert!(answer["mode"] == "fast" && answer["items"].as_array().unwrap().len() == 4, "{answer}");
    assert!(answer["fallback"].as_str().unwrap().contains(cause), "{answer}");
    mock.count()
}

fn says(request: &Request, content: Option<&str>, finish_reason: &str) -> Reply {
    http(200, "", &request.completion(content, finish_reason).to_string())
}

fn refusing(fields: &'static [&str]) -> impl Fn(&Request) -> Reply {
    move |request| match fields.iter().find(|field| request.has(field)) {
        Some(field) => refusal(400, json!({"message": "Unsupported parameter.", "param": field})),
        None => request.ok(),
    }
}

#[test]
fn a_first_request_suits_ollama_llama_cpp_and_vllm() {
    let [request] = &ranks(Request::ok)[..] else { panic!("one call is enough") };
    let body = &request.body;
    assert!(
        request.head.starts_with("post /v1/chat/completions ")
            && request.head.contains(&format!("authorization: bearer {KEY}"))
    );
    assert!(
        body["temperature"] == 0
            && body["max_tokens"].is_u64()
            && body["response_format"]["type"] == "json_schema"
    );
    assert!(body["chat_template_kwargs"]["enable_thinking"] == false && body["reasoning_effort"] == "none");
    // Servers cap or ignore these without a word, so nothing may rest on them.
    assert!(["logprobs", "top_logprobs", "seed", "stop"].iter().all(|field| !request.has(field)));
}

#[test]
fn a_reasoning_model_is_adapted_to_once_and_gets_room_to_think() {
    let refuse = refusing(&["temperature", "max_tokens", "logprobs", "chat_template_kwargs"]);
    let mock = Mock::new(move |request| match refuse(request) {
        reply if reply.contains("Unsupported") => reply,
        _ if request.body["reasoning_effort"] == "none" => refusal(400, json!({"param": "reasoning_effort"})),
        _ if request.cap() < 1000 => says(request, Some(""), "length"),
        reply => reply,
    });
    let shop = Shop::of(10);
    let printed = shop.run(&format!("{TRAIN} --method re2llm {}", mock.flags()));
    let requests = mock.take();
    assert!(printed.contains("0 of the judge's") && requests.len() > 30, "{printed}");
    assert!(requests[5..].iter().all(|request| request.body["max_completion_tokens"].as_u64() > Some(4096)));
    // llama.cpp would go on with a last turn of its own.
    assert!(
        requests
            .iter()
            .all(|request| request.body["messages"].as_array().unwrap().last().unwrap()["role"] == "user")
    );
}

#[test]
fn text_is_read_where_a_schema_is_refused_or_ignored() {
    assert_eq!(ranks(refusing(&["response_format"])).len(), 2);
    ranks(|request| says(request, Some(&request.text(false)), "something_new"));
    ranks(
        |request| {
            if request.has("reasoning_effort") { refusal(422, json!("bad request")) } else { request.ok() }
        },
    );
}

#[test]
fn a_think_block_is_not_the_answer() {
    ranks(|request| {
        says(
            request,
            Some(&format!("<think>\n1. Alpine Boot 100\n</think>\n{}", request.text(false))),
            "stop",
        )
    });
    ranks(|request| {
        if request.cap() < 1000 {
            says(request, Some("<think>\n1. Alpine Boot 100"), "length")
        } else {
            request.ok()
        }
    });
}

#[test]
fn an_empty_or_filtered_reply_falls_back() {
    falls_back(|request| says(request, None, "content_filter"), "content_filter");
    falls_back(|_| refusal(400, json!({"code": "content_filter"})), "content_filter");
}

#[test]
fn a_prompt_that_is_too_long_loses_its_oldest_history() {
    let history = Vec::from_iter((0..390).map(|n| format!("{:04}", 399 - n)));
    let query = json!({"items": history, "candidates": ["0003", "0001", "0004"]}).to_string();
    let overflows: [Respond; 6] = [
        |_| refusal(400, json!({"code": "context_length_exceeded"})),
        |_| refusal(400, json!({"message": "This model's maximum context length is 2048 tokens."})),
        |_| refusal(400, json!({"type": "exceed_context_size_error"})),
        |_| refusal(500, json!({"type": "exceed_context_size_error"})),
        |_| refusal(400, json!({"message": "prompt is too long: 9 tokens > 8 maximum"})),
        |request| {
            let mut cut = request.completion(Some("Hello!"), "stop");
            cut["usage"]["prompt_tokens"] = 2048.into();
            http(200, "", &cut.to_string())
        },
    ];
    let shop = untaught("judge.history = 200");
    let long = shop.read("items.csv").replace(" 10", " of the finest make and number 10");
    shop.write("items.csv", &long);
    shop.run("update model --items items.csv");
    for overflow in overflows {
        let mock = Mock::new(
            move |request| if request.prompt().len() > 6500 { overflow(request) } else { request.ok() },
        );
        assert_eq!(ask(&shop, &mock.url, &query)["items"][0]["id"], "0001");
        let [first, second] = &mock.take()[..] else { panic!("it fits at the second try") };
        assert!(second.prompt().len() < first.prompt().len());
    }
    let mock = Mock::plain();
    shop.write("s.toml", "server.context = 1000");
    assert_eq!(ask(&shop, &mock.url, &query)["items"][0]["id"], "0001");
    assert!(mock.take()[0].prompt().len() < 3000);
    falls_back(overflows[0], "widen the server's context");
}

#[test]
fn passing_faults_are_retried_and_final_ones_are_not() {
    for status in [408, 409, 429, 500, 502, 503] {
        assert_eq!(
            ranks(move |request| if request.number < 2 {
                refusal(status, json!("later"))
            } else {
                request.ok()
            })
            .len(),
            3
        );
    }
    assert_eq!(falls_back(|_| refusal(500, json!("broken")), "broken"), 2);
    assert_eq!(falls_back(|_| refusal(429, json!({"code": "insufficient_quota"})), "insufficient_quota"), 1);
    assert_eq!(falls_back(|_| refusal(404, json!({"message": "no such model"})), "no such model"), 1);
    assert_eq!(falls_back(|_| http(429, "retry-after: 3600\r\n", ""), "a wait of 3600 s"), 1);
    assert_eq!(
        falls_back(|_| http(429, "retry-after: Fri, 01 Jan 2100 00:00:00 GMT\r\n", ""), "asks for a wait"),
        1
    );
}

#[test]
fn a_call_that_hangs_times_out() {
    let mock = Mock::new(|_| {
        std::thread::sleep(std::time::Duration::from_secs(600));
        Reply::new()
    });
    let answer = ask(&untaught("[server]\ntimeout = 0.2\nretries = 0"), &mock.url, QUERY);
    assert!(answer["fallback"].as_str().unwrap().contains("no reply in time"), "{answer}");
}

#[test]
fn a_server_that_takes_few_at_once_gets_few() {
    for status in [429, 503] {
        let mock = Mock::new(move |request| match request.in_flight {
            3.. => refusal(status, json!("full")),
            _ => (std::thread::sleep(std::time::Duration::from_millis(5)), request.ok()).1,
        });
        Shop::of(10).run(&format!("{TRAIN} --method re2llm {}", mock.flags()));
        let requests = mock.take();
        assert!(2 * requests.iter().filter(|request| request.in_flight > 2).count() < requests.len());
    }
}

#[test]
fn cached_tokens_are_reported() {
    let mock = Mock::new(|request| {
        let mut answer = request.answer();
        answer["usage"]["prompt_tokens_details"] = json!({"cached_tokens": 17});
        http(200, "", &answer.to_string())
    });
    let output =
        untaught("").command(&format!("recommend model 0010 --llm-url {}", mock.url)).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("(17 from its prefix cache)"));
}

#[test]
fn azure_gets_its_header_its_deployment_and_its_version() {
    let mock = Mock::plain();
    assert_eq!(ask(&untaught(""), &format!("{}?api-version=2025-01-01", mock.url), QUERY)["mode"], "deep");
    let head = &mock.take()[0].head;
    assert!(
        head.starts_with("post /openai/deployments/m/chat/completions?api-version=2025-01-01 "),
        "{head}"
    );
    assert!(head.contains(&format!("api-key: {KEY}")) && !head.contains("authorization"), "{head}");
}

#[test]
fn the_likelihood_judge_works_over_vllm_and_names_the_remedy_elsewhere() {
    let (shop, mock) = (Shop::of(60), Mock::plain());
    shop.write("s.toml", "[judge]\nstyle = 'likelihood'\ncandidates = 12\n[re2llm]\ncalls = 60");
    shop.run(&format!("{TRAIN} --method re2llm --config s.toml {}", mock.flags()));
    assert_eq!(ask(&shop, &mock.url, QUERY)["items"][0]["id"], "0011");
    let other = Mock::new(|_| http(200, "", r#"{"choices": [{"text": "."}]}"#));
    assert!(
        shop.error(&format!("{TRAIN} --method re2llm --config s.toml {}", other.flags()))
            .contains("need vLLM")
    );
}

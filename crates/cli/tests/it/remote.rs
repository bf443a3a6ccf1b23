//! Long runs on a server: faults, kills, caps and keys.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rustc_hash::FxHashSet;
use serde_json::json;

use crate::mock::{Mock, Reply, Request, Respond, digest, http, refusal};
use crate::{KEY, Shop, TRAIN};

const METHODS: [&str; 3] = ["re2llm", "srlf", "auto"];
const SMALL: &str = "[re2llm]\ncalls = 300\n[server.prices]\nm = { input = 2, output = 8 }\n";

fn shop() -> Shop {
    let shop = Shop::of(30);
    shop.write("events.csv", &shop.read("events.csv").replace("session_id", "user_id"));
    shop.write("s.toml", SMALL);
    shop
}

fn line(mock: &Mock, method: &str) -> String {
    format!(
        "{TRAIN} --method {method} --config s.toml --llm openai:m --encoder openai:m --llm-url {}",
        mock.url
    )
}

/// The manifest names a digest of all the rest.
fn trained(shop: &Shop, line: &str) -> String {
    shop.run(line);
    shop.read("model/model.json")
}

fn flaky(request: &Request) -> Reply {
    std::thread::sleep(Duration::from_millis(digest(request.number) % 3));
    match digest((request.number, 1)) % 20 {
        0 => refusal(429, json!("slow down")),
        1 => refusal(500, json!("oops")),
        2 => Reply::new(),
        3 => http(200, "", ["<html>", "{}", "{\"choices\": [{\"mess"][request.number % 3]),
        _ => request.ok(),
    }
}

/// Tokens and dollars, as if every request were billed.
fn bill(requests: &[Request]) -> (u64, f64) {
    let count =
        |name| requests.iter().filter_map(|request| request.answer()["usage"][name].as_u64()).sum::<u64>();
    let (read, written) = (count("prompt_tokens"), count("completion_tokens"));
    (read + written, (2 * read + 8 * written) as f64 / 1e6)
}

/// Kills the command once the server has had so many more requests.
fn kill_after(shop: &Shop, line: &str, mock: &Mock, requests: usize) {
    let until = mock.count() + requests;
    let mut child = shop.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while mock.count() < until && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(300));
    }
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn faults_and_the_order_of_completion_do_not_change_the_model() {
    std::thread::scope(|scope| {
        for method in METHODS {
            scope.spawn(move || {
                let (clean, alone, faulty, mock) = (Mock::plain(), shop(), shop(), Mock::new(flaky));
                alone.write("s.toml", &format!("server.concurrency = 1\n{SMALL}"));
                assert_eq!(
                    trained(&faulty, &line(&mock, method)),
                    trained(&alone, &line(&clean, method)),
                    "{method}"
                );
                assert!(clean.take().iter().all(|request| request.in_flight == 1));
                assert!(mock.take().iter().any(|request| request.in_flight > 1));
                faulty.run(&line(&mock, method));
                assert_eq!(mock.count(), 0, "a second run of {method} makes no call");
            });
        }
    });
}

#[test]
fn a_run_that_is_killed_ten_times_repeats_only_calls_in_flight() {
    const CONCURRENCY: usize = 4;
    let (mock, mut rng) = (Mock::plain(), rand_pcg::Pcg64Mcg::seed_from_u64(0));
    let unbroken = trained(&shop(), &line(&mock, "re2llm"));
    let (calls, shop) = (mock.take().len(), shop());
    shop.write("s.toml", &format!("server.concurrency = {CONCURRENCY}\n{SMALL}"));
    for _ in 0..10 {
        kill_after(&shop, &line(&mock, "re2llm"), &mock, rng.random_range(1..calls / 10));
    }
    assert_eq!(trained(&shop, &line(&mock, "re2llm")), unbroken);
    let requests = mock.take();
    assert_eq!(
        requests.iter().map(|request| request.body.to_string()).collect::<FxHashSet<_>>().len(),
        calls
    );
    // An answer that has arrived and is not yet stored is in flight too.
    assert!(requests.len() <= calls + 10 * 2 * CONCURRENCY, "{} for {calls}", requests.len());
}

#[test]
fn caps_hold_across_kills_and_leave_a_usable_model() {
    for (method, cap) in
        [("re2llm", "--max-llm-tokens 40000"), ("srlf", "--max-usd 0.15"), ("auto", "--max-usd 0.1")]
    {
        let (shop, mock) = (shop(), Mock::plain());
        let line = format!("{} {cap}", line(&mock, method));
        (0..4).for_each(|_| kill_after(&shop, &line, &mock, 8));
        assert!(shop.run(&line).contains("The budget cut short"), "{method}");
        let ((tokens, dollars), limit) =
            (bill(&mock.take()), cap.split(' ').nth(1).unwrap().parse::<f64>().unwrap());
        let spent = if cap.contains("usd") { dollars } else { tokens as f64 };
        assert!(spent > 0.1 * limit && spent <= limit, "{method}: {spent} of {limit}");
        assert_eq!(
            shop.json(&format!("recommend model 0010 --mode deep --json --llm-url {}", mock.url))["mode"],
            "deep"
        );
    }
    assert!(
        Shop::new()
            .error(&format!("{TRAIN} --max-usd 1 {}", Mock::plain().flags()))
            .contains("[server.prices]")
    );
}

#[test]
fn calls_that_are_billed_and_lost_count_against_the_cap() {
    let (shop, mock) = (shop(), Mock::new(|_| Reply::new()));
    shop.write("s.toml", "server.retries = 0");
    let line = format!("{TRAIN} --method re2llm --config s.toml --max-llm-tokens 4000 {}", mock.flags());
    (0..20).for_each(|_| drop(shop.command(&line).output()));
    assert!((1..=4000).contains(&bill(&mock.take()).0));
}

#[test]
fn a_run_of_the_papers_size_is_bounded_and_foreseen() {
    let (shop, mock) = (Shop::of(700), Mock::plain());
    let line = format!("{TRAIN} --method re2llm {}", mock.flags());
    let printed = shop.run(&format!("{line} --dry-run"));
    let expected: f64 =
        printed.split("Expect about ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(mock.count() == 0 && !shop.0.path().join("model").exists());

    assert!(shop.run(&line).contains("misses in 500 queries"));
    assert_eq!(shop.json("lessons model --json")["hints"].as_array().unwrap().len(), 20);
    let calls = mock.count() as f64;
    assert!(calls <= 2500.0 && (expected / calls - 1.0).abs() <= 0.25, "{calls} calls, and {printed}");
}

#[test]
fn training_fails_with_the_cause_and_goes_on_after_the_outage() {
    let faults: [(Respond, &str); 3] = [
        (|_| refusal(500, json!("the disk is full")), "the disk is full"),
        (|_| refusal(401, json!({"message": format!("Wrong key: {KEY}")})), "Wrong key: [key]"),
        (|request| http(200, "", &request.completion(None, "stop").to_string()), "all its replies are empty"),
    ];
    for (fault, cause) in faults {
        let (shop, mended) = (shop(), Arc::new(AtomicBool::new(false)));
        let state = mended.clone();
        let mock = Mock::new(move |request| if state.load(SeqCst) { request.ok() } else { fault(request) });
        let line = format!("{TRAIN} {}", mock.flags());
        assert!(shop.error(&line).contains(cause) && !shop.0.path().join("model").exists(), "{cause}");
        mended.store(true, SeqCst);
        assert!(shop.run(&line).contains("0 of the judge's"));
    }
    let unwilling = Mock::new(|request| {
        http(200, "", &request.completion(Some("I would rather not."), "stop").to_string())
    });
    assert!(shop().error(&format!("{TRAIN} {}", unwilling.flags())).contains("none of its replies ranks"));
}

#[test]
fn a_teacher_reflects_and_only_the_judge_serves() {
    let (shop, judge, teacher) = (shop(), Mock::plain(), Mock::plain());
    let line = format!("{} --teacher openai:big --teacher-url {}", line(&judge, "re2llm"), teacher.url);
    assert!(shop.command(&line).env("REFLECTREC_LLM_KEY", "").output().unwrap().status.success());
    let (taught, judged) = (teacher.take(), judge.take());
    let reflects =
        |request: &Request| ["What mistakes", "same advice"].iter().any(|cue| request.prompt().contains(cue));
    assert!(!taught.is_empty() && taught.iter().all(reflects) && !judged.iter().any(reflects));
    assert!(judged.iter().all(|request| request.has("input") || !request.head.contains(KEY)));
    shop.run(&format!("recommend model 0010 --llm-url {}", judge.url));
    assert_eq!((judge.count(), teacher.count()), (1, 0));
}

#[test]
fn nothing_stored_has_the_key_or_can_send_it_anywhere() {
    let echo = Mock::new(|request| match request.prompt().contains("Turn each cause") {
        true => http(
            200,
            "",
            &request.completion(Some(&format!("- Mind that {KEY} is set.")), "stop").to_string(),
        ),
        false => request.ok(),
    });
    let shop = shop();
    assert!(shop.run(&line(&echo, "re2llm")).contains("[key]"));
    let mut paths = vec![shop.0.path().to_owned()];
    while let Some(path) = paths.pop() {
        paths.extend(std::fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).into_owned();
        assert!(!text.contains(KEY) && !text.contains(&echo.url), "{}", path.display());
    }
    assert!(shop.error("recommend model 0010").contains("Name the server with --llm-url"));
    assert!(shop.error("update model").contains("Name the server with --encoder-url"));

    let elsewhere = Mock::plain();
    let location = format!("location: {}/v1/chat/completions\r\n", elsewhere.url);
    let redirect = Mock::new(move |_| http(307, &location, ""));
    assert_eq!(shop.json(&format!("recommend model 0010 --json --llm-url {}", redirect.url))["mode"], "fast");
    assert_eq!(elsewhere.count(), 0);
}

#[test]
fn two_processes_share_the_cache_and_a_command_clears_it() {
    let (shop, mock) = (shop(), Mock::plain());
    let line = line(&mock, "re2llm");
    std::thread::scope(|scope| {
        scope.spawn(|| shop.run(&line.replace("--out model", "--out other")));
        shop.run(&line);
    });
    assert_eq!(shop.read("model/model.json"), shop.read("other/model.json"));
    assert!(shop.json("cache show --json")["paid"].as_u64() > Some(300));
    assert!(shop.run("cache clear").contains("Removed"));
    assert_eq!(shop.json("cache --json")["entries"], 0);
}

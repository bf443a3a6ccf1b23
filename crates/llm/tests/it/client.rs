use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use reflectrec_llm::{
    Cache, Completion, Error, Generation, LanguageModel, Likelihood, Llm, Prompt, Result, Scoring,
};

/// Answers from the lengths of its inputs, and counts the answers that it gives.
struct Counter(&'static str, AtomicUsize);

impl LanguageModel for Counter {
    fn id(&self) -> &str {
        self.0
    }

    fn score(&self, request: &Scoring) -> Result<Vec<Likelihood>> {
        self.1.fetch_add(request.continuations.len(), Relaxed);
        Ok(request
            .continuations
            .iter()
            .map(|branch| Likelihood { logprob: -(branch.text.len() as f32), tokens: 1 })
            .collect())
    }

    fn generate(&self, requests: &[Generation]) -> Result<Vec<Completion>> {
        self.1.fetch_add(requests.len(), Relaxed);
        Ok(requests
            .iter()
            .map(|request| Completion { text: request.prompt.text().to_uppercase(), tokens: 2 })
            .collect())
    }
}

fn open(id: &'static str, dir: &Path, limit: Option<u64>) -> (Llm, Arc<Counter>) {
    let model = Arc::new(Counter(id, AtomicUsize::new(0)));
    (Llm::new(model.clone(), Arc::new(Cache::open(dir).unwrap()), limit), model)
}

fn scoring(prefix: &str, texts: &[&str]) -> Scoring {
    Scoring {
        prefix: Prompt::Plain(prefix.into()),
        continuations: texts.iter().map(|&text| text.into()).collect(),
        max_tokens: 8,
    }
}

fn writing(prompt: &str, max_tokens: usize) -> [Generation; 1] {
    [Generation::new(Prompt::Plain(prompt.into()), max_tokens)]
}

#[test]
fn a_second_run_asks_nothing_and_counts_the_same() {
    let dir = tempfile::tempdir().unwrap();
    let run = || {
        let (llm, model) = open("a", dir.path(), None);
        let answers =
            (llm.score(&scoring("p", &["x", "yy"])).unwrap(), llm.generate(&writing("hi", 5)).unwrap());
        (answers, llm.usage(), model.1.load(Relaxed))
    };
    let (first, second) = (run(), run());
    assert_eq!((first.2, second.2), (3, 0));
    assert_eq!((first.0, first.1), (second.0, second.1));
}

#[test]
fn only_what_is_new_is_asked() {
    let dir = tempfile::tempdir().unwrap();
    let (llm, model) = open("a", dir.path(), None);
    llm.score(&scoring("p", &["yy"])).unwrap();
    let mixed = llm.score(&scoring("p", &["x", "yy", "zzz"])).unwrap();
    assert_eq!(mixed.iter().map(|one| one.logprob).collect::<Vec<_>>(), [-1.0, -2.0, -3.0]);
    assert_eq!(model.1.load(Relaxed), 3);
    llm.score(&scoring("another prefix", &["yy"])).unwrap();
    llm.score(&Scoring { max_tokens: 1, ..scoring("p", &["yy"]) }).unwrap();
    assert_eq!(model.1.load(Relaxed), 5);
    let (other, other_model) = open("b", dir.path(), None);
    other.score(&scoring("p", &["yy"])).unwrap();
    assert_eq!(other_model.1.load(Relaxed), 1);
}

#[test]
fn the_budget_is_never_passed() {
    let dir = tempfile::tempdir().unwrap();
    let (llm, model) = open("a", dir.path(), Some(10));
    assert!(matches!(llm.generate(&writing("hi", 10)), Err(Error::Budget { flag: "--max-llm-tokens" })));
    assert_eq!(model.1.load(Relaxed), 0);
    llm.generate(&writing("hi", 9)).unwrap();
    assert_eq!(llm.tokens_left(), 7, "one read and two written; the rest of the reserve comes back");
    assert!(matches!(llm.score(&scoring("p", &["x"; 7])), Err(Error::Budget { .. })));
}

#[test]
fn a_cache_of_format_1_opens() {
    let dir = tempfile::tempdir().unwrap();
    let digest = <sha2::Sha256 as sha2::Digest>::digest(
        r#"["generate","a",{"prompt":"hi","max_tokens":5,"stop":null}]"#,
    );
    let file = rusqlite::Connection::open(dir.path().join("cache.sqlite")).unwrap();
    file.execute_batch(
        "CREATE TABLE answers (key BLOB PRIMARY KEY, value BLOB NOT NULL); PRAGMA user_version = 1",
    )
    .unwrap();
    file.execute(
        "INSERT INTO answers VALUES (?1, ?2)",
        (&digest[..], &br#"{"text":"stored","tokens":1}"#[..]),
    )
    .unwrap();
    assert_eq!(open("a", dir.path(), None).0.generate(&writing("hi", 5)).unwrap(), ["stored"]);

    file.execute_batch("PRAGMA user_version = 2").unwrap();
    assert!(Cache::open(dir.path()).err().unwrap().to_string().contains("a later release"));
}

//! Progress on standard error: a bar on a terminal, and plain lines in a log.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use reflectrec_llm::lock;
use reflectrec_llm::{Progress, Unit};

const LOG_EVERY: Duration = Duration::from_secs(30);

/// Shows progress on standard error.
#[derive(Default)]
pub struct Bars {
    current: Mutex<Option<Step>>,
}

struct Step {
    bar: ProgressBar,
    logged: Instant,
}

impl Progress for Bars {
    /// It leaves a line with the step's time.
    fn finish(&self) {
        if let Some(Step { bar, .. }) = lock(&self.current).take() {
            bar.finish_and_clear();
            eprintln!("{} ({:.1} s)", bar.message(), bar.elapsed().as_secs_f32());
        }
    }

    fn note(&self, text: &str) {
        self.finish();
        eprintln!("{text}");
    }

    fn begin(&self, label: &str, total: u64, unit: Unit) {
        self.finish();
        let template = match unit {
            _ if total == 0 => "{spinner} {msg} {elapsed}".to_owned(),
            Unit::Bytes => "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left".to_owned(),
            Unit::Count(things) => {
                format!("{{msg}} {{wide_bar}} {{human_pos}}/{{human_len}} {things}, {{eta}} left")
            }
        };
        let style = ProgressStyle::with_template(&template).expect("the templates are fixed");
        let bar = ProgressBar::new(total).with_style(style).with_message(label.to_owned());
        bar.enable_steady_tick(Duration::from_millis(250));
        *lock(&self.current) = Some(Step { bar, logged: Instant::now() });
    }

    fn reach(&self, done: u64) {
        let Some(Step { bar, logged }) = &mut *lock(&self.current) else { return };
        bar.set_position(done);
        if bar.is_hidden() && logged.elapsed() >= LOG_EVERY {
            *logged = Instant::now();
            let part = (done as f64 / bar.length().unwrap_or(1).max(1) as f64).clamp(0.001, 1.0);
            let left = HumanDuration(bar.elapsed().mul_f64((1.0 - part) / part));
            eprintln!("{}: {:.0}%, about {left} left", bar.message(), 100.0 * part);
        }
    }
}

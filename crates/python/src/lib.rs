//! The native module of the Python package. `python/reflectrec/_native.pyi` has its types.

mod answers;
mod work;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use answers::{Answers, Plain, plain};
use clap::ValueEnum;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use rayon::prelude::*;
use reflectrec::bindings::{Call, summary};
use reflectrec::{Format, Llm, Mode, Progress, Query, Source, Unit};
use reflectrec_llm::lock;
use work::{exception, is_forked, run};

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// About a second of work on two cores, after which abandoned work stops.
const BATCH: usize = 8192;

/// A path, or a name and the bytes of a Parquet file.
#[derive(FromPyObject)]
enum Table {
    Frame(String, PyBackedBytes),
    File(PathBuf),
}

/// Flags, events, items, and settings as JSON.
type Arguments = (Vec<String>, Vec<Table>, Vec<Table>, String);
type Display<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

fn call((flags, events, items, settings): Arguments) -> impl FnOnce(Arc<dyn Progress>) -> Call + Send {
    let source = |table| match table {
        Table::Frame(name, bytes) => Source::Memory { name, bytes: <[u8]>::to_vec(&bytes) },
        Table::File(path) => Source::Path(path),
    };
    let [events, items] = [events, items].map(|tables| Vec::from_iter(tables.into_iter().map(source)));
    move |progress| Call { flags, events, items, settings, progress }
}

fn query(json: &str) -> reflectrec::Result<Query> {
    // Through a value, so that a message names no column of a text that the user never saw.
    Ok(serde_json::from_value(serde_json::from_str(json)?)?)
}

#[pyclass(frozen)]
struct Model {
    model: Arc<reflectrec::Model>,
    /// Opened at the first query for deep mode, by the process whose id is beside it.
    judge: Mutex<Option<(u32, Arc<Llm>)>>,
}

impl From<reflectrec::Model> for Model {
    fn from(model: reflectrec::Model) -> Self {
        Self { model: Arc::new(model), judge: Mutex::default() }
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn train(py: Python, arguments: Arguments, display: Display) -> PyResult<Self> {
        let call = call(arguments);
        run(py, display, |progress| call(progress).train()).map(Self::from)
    }

    #[staticmethod]
    fn update(py: Python, folder: PathBuf, arguments: Arguments, display: Display) -> PyResult<Self> {
        let call = call(arguments);
        run(py, display, move |progress| call(progress).update(&folder)).map(Self::from)
    }

    #[staticmethod]
    fn load(py: Python, folder: PathBuf) -> PyResult<Self> {
        run(py, None, move |_| Ok(reflectrec::Model::load(&folder)?)).map(Self::from)
    }

    #[staticmethod]
    fn check_destination(folder: PathBuf) -> PyResult<()> {
        reflectrec::Model::check_destination(&folder).map_err(exception)
    }

    fn save(&self, py: Python, folder: PathBuf) -> PyResult<()> {
        py.detach(|| self.model.save(&folder)).map_err(exception)
    }

    fn fast(&self, py: Python, json: &str) -> PyResult<Plain> {
        py.detach(|| self.model.recommend(&query(json).map_err(exception)?).map_err(exception)).map(plain)
    }

    /// In deep mode if there are the flags of a judge.
    fn many(
        &self,
        py: Python,
        queries: Vec<String>,
        judge: Option<Vec<String>>,
        display: Display,
    ) -> PyResult<Answers> {
        self.model.check_mode(if judge.is_some() { Mode::Deep } else { Mode::Fast }).map_err(exception)?;
        let (model, llm) = (self.model.clone(), judge.map(|flags| self.llm(py, flags, display)).transpose()?);
        run(py, display, move |progress| {
            let numbered = |n: usize| move |error: reflectrec::Error| error.context(format!("query {n}"));
            let queries = Vec::from_par_iter(
                queries.par_iter().enumerate().map(|(n, json)| query(json).map_err(numbered(n))),
            );
            let queries = queries.into_iter().collect::<Result<Vec<_>, _>>()?;
            progress.begin("Recommending", queries.len() as u64, Unit::Count("queries"));
            let deep = llm.as_ref().map(|llm| model.deep(llm)).transpose()?;
            let answers: Box<dyn Iterator<Item = _>> = match &deep {
                // An embedded LLM writes a batch on the global pool, whose threads a fork leaves behind.
                Some(deep) if is_forked() && !llm.iter().any(|llm| llm.is_remote()) => {
                    Box::new(queries.iter().map(|query| deep.recommend(query)))
                }
                Some(deep) => Box::new(deep.recommend_all(&queries)),
                None => Box::new(
                    queries.chunks(BATCH).flat_map(|batch| model.recommend_all(batch, |_, answer| answer)),
                ),
            };
            let answers = answers.enumerate().inspect(|(n, _)| progress.reach(*n as u64 + 1));
            answers.map(|(n, answer)| answer.map_err(|error| numbered(n)(error.into()))).collect()
        })
        .map(Answers)
    }

    fn lessons(&self, user: Option<&str>, item: Option<&str>) -> PyResult<String> {
        Ok(self.model.lessons(user, item).map_err(exception)?.to_string())
    }

    fn summary(&self) -> PyResult<String> {
        summary(&self.model).map_err(exception)
    }

    fn facts(&self) -> String {
        let model = &self.model;
        let facts = serde_json::json!({
            "method": model.method(), "mode": model.default_mode(), "items": model.catalog().len(),
            "numeric_ids": model.reading.numeric_ids, "report": model.report(), "llm": model.llm,
        });
        facts.to_string()
    }
}

impl Model {
    fn llm(&self, py: Python, flags: Vec<String>, display: Display) -> PyResult<Arc<Llm>> {
        if let Some((_, llm)) =
            lock(&self.judge).clone().filter(|(process, _)| *process == std::process::id())
        {
            return Ok(llm);
        }
        let (model, call) = (self.model.clone(), call((flags, Vec::new(), Vec::new(), String::new())));
        let llm = Arc::new(run(py, display, move |progress| call(progress).judge(&model))?);
        // One that a parent process opened would wait for its threads if it were dropped.
        std::mem::forget(lock(&self.judge).replace((std::process::id(), llm.clone())));
        Ok(llm)
    }
}

#[pyclass(frozen)]
struct Results(reflectrec::Results);

#[pymethods]
impl Results {
    #[staticmethod]
    fn evaluate(py: Python, arguments: Arguments, display: Display) -> PyResult<Self> {
        let call = call(arguments);
        run(py, display, |progress| call(progress).evaluate()).map(Self)
    }

    fn render(&self, format: &str) -> PyResult<String> {
        self.0.render(Format::from_str(format, true).map_err(PyValueError::new_err)?).map_err(exception)
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(&path).map_err(exception)
    }
}

#[pyfunction]
fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| reflectrec::run_command(arguments))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    is_forked();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Answers>()?;
    module.add_class::<Model>()?;
    module.add_class::<Results>()?;
    module.add_function(wrap_pyfunction!(run_command, module)?)
}

//! Failed calls. Those that are the program's fault carry the rule that it broke.

use wavescope_findings::HostProblem;
use wavescope_runtime::call::Site;

pub type Res<T = ()> = Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    pub code: i32,
    pub name: &'static str,
    /// None if a correct program may provoke the error, or if it is reported already.
    pub rule: Option<String>,
}

impl Error {
    pub fn because(self, rule: String) -> Error {
        Error { rule: Some(rule), ..self }
    }

    /// The call under way returns this error.
    pub(super) fn conclude(self) -> i32 {
        if let Some(rule) = self.rule.filter(|_| crate::tracker().checks().api) {
            let problem = HostProblem::Refused { error: self.name.into(), rule };
            crate::tracker().report(Site::current(), problem);
        }
        self.code
    }
}

/// With a rule, the error is a finding. With none, it is an answer.
macro_rules! error {
    ($code:ident) => {
        $crate::abi::Error { code: opencl_sys::$code, name: stringify!($code), rule: None }
    };
    ($code:ident, $($rule:tt)+) => {
        error!($code).because(format!($($rule)+))
    };
}

macro_rules! require {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => return Err(error!($($error)+)),
        }
    };
}

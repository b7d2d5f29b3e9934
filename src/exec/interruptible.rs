//! Lets a cancellation stop a join that has no rows to show.
//!
//! A task ends where it yields, and a join yields only with a batch of output. One whose condition
//! rejects billions of pairs gives none for minutes. The condition is all that it calls meanwhile,
//! so that is wrapped in a function that looks for a cancellation.

use arrow::datatypes::DataType;
use datafusion::common::Result as EngineResult;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::Stop;
use crate::runtime::cancel;

/// For an optimised plan that runs on this machine.
pub fn rewrite(plan: LogicalPlan) -> EngineResult<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Join(mut join) if join.filter.is_some() => {
            let signature = Signature::exact(vec![DataType::Boolean], Volatility::Immutable);
            let function = ScalarUDF::new_from_impl(Interruptible(signature));
            join.filter = join.filter.map(|condition| function.call(vec![condition]));
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(rewritten?.data)
}

/// Undoes the wrapping, for a join that looks for a cancellation by itself.
pub fn condition_of(filter: &Expr) -> &Expr {
    match filter {
        Expr::ScalarFunction(call) if call.func.inner().is::<Interruptible>() => &call.args[0],
        other => other,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Interruptible(Signature);

impl ScalarUDFImpl for Interruptible {
    fn name(&self) -> &str {
        "interruptible"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        cancel::check().map_err(Stop::from)?;
        Ok(call.args.swap_remove(0))
    }
}

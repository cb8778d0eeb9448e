//! Walks the tree: scopes, paths, branches and operators. Loops, filters and sorting are in `iteration`.

mod iteration;

use std::collections::HashMap;
use std::ops::Bound;

use serde_json::Value as Json;

use crate::error::{Fault, Outcome, Problem, unsupported};
use crate::functions::{Arguments, Function};
use crate::json;
use crate::limits::{Budget, admit};
use crate::operators::{self, and, compare, or};
use crate::pattern::Patterns;
use crate::syntax::{Comparison, Kind, Name, Node, Operation, Step};
use crate::value::{Entries, Value};

/// How many bindings a look-up passes for one step.
const BINDINGS_PER_STEP: usize = 8;

pub fn evaluate(root: &Node, variables: &Json) -> Result<Value, Problem> {
    let mut evaluator = Evaluator {
        variables,
        inputs: HashMap::new(),
        scope: Vec::new(),
        budget: Budget::default(),
        patterns: Patterns::default(),
        stopped_at: None,
    };
    match evaluator.value(root) {
        Ok(value) => Ok(value),
        Err(Fault::Null) => Ok(Value::Null),
        Err(Fault::Stop(message)) => Err(Problem { at: evaluator.stopped_at.unwrap_or(root.at), message }),
    }
}

struct Evaluator<'a> {
    variables: &'a Json,
    /// The parts of the variables that have been read, by address. The rest is never copied.
    inputs: HashMap<*const Json, Value>,
    scope: Vec<Binding<'a>>,
    budget: Budget,
    patterns: Patterns,
    stopped_at: Option<usize>,
}

enum Binding<'a> {
    Named(&'a str, Value),
    /// A filter's `item`, whose keys are names too.
    Item(Value),
}

/// Null in place of an operation that does not apply.
fn tolerate(outcome: Outcome<Value>) -> Outcome<Value> {
    if let Err(Fault::Null) = outcome { Ok(Value::Null) } else { outcome }
}

impl<'a> Evaluator<'a> {
    /// Every value passes through here, and so through the limits. Its only fault is `Stop`.
    fn value(&mut self, node: &'a Node) -> Outcome<Value> {
        let bindings = self.scope.len();
        let outcome = tolerate(self.budget.spend(1).and_then(|()| self.compute(&node.kind)));
        self.scope.truncate(bindings);
        let outcome = outcome.and_then(|value| admit(value.size(), value.depth()).map(|()| value));
        if outcome.is_err() {
            self.stopped_at.get_or_insert(node.at);
        }
        outcome
    }

    fn compute(&mut self, kind: &'a Kind) -> Outcome<Value> {
        match kind {
            Kind::Literal(value) => Ok(value.clone()),
            Kind::Variable(name) => self.variable(name, &[]),
            Kind::List(items) => items.iter().map(|item| self.value(item)).collect(),
            Kind::Context(entries) => self.context(entries),
            Kind::Negate(operand) => operators::negate(&self.value(operand)?),
            Kind::Chain(first, operations) => self.chain(first, operations),
            Kind::Path(base, steps) => match &*base.kind {
                Kind::Variable(name) => self.variable(name, steps),
                _ => self.value(base).and_then(|base| self.follow(base, steps)),
            },
            Kind::If(branches, otherwise) => self.branch(branches, otherwise),
            Kind::Loop(iteration) => self.iterate(iteration),
            Kind::Call(function, arguments) => self.call(function, arguments),
            Kind::Sort(list, names, precedes) => self.sort(list, names, precedes),
            Kind::Range(..) => Err(Fault::Stop(unsupported("a range anywhere but after `in`"))),
            Kind::AnyOf(_) => Err(Fault::Stop(unsupported("a list in round brackets anywhere but after `in`"))),
        }
    }

    fn variable(&mut self, name: &str, mut steps: &'a [Step]) -> Outcome<Value> {
        self.budget.spend(self.scope.len() / BINDINGS_PER_STEP)?;
        let bound = self.scope.iter().rev().find_map(|binding| match binding {
            Binding::Named(bound, value) => (*bound == name).then_some(value),
            Binding::Item(Value::Context(entries)) if entries.contains_key(name) => entries.get(name),
            Binding::Item(item) => (name == "item").then_some(item),
        });
        if let Some(value) = bound {
            return self.follow(value.clone(), steps);
        }
        let mut input = self.variables.get(name).ok_or(Fault::Null)?;
        while let (Json::Object(entries), [Step::Key(key), rest @ ..]) = (input, steps) {
            self.budget.spend(1)?;
            (input, steps) = (entries.get(&**key).ok_or(Fault::Null)?, rest);
        }
        let value = match self.inputs.get(&std::ptr::from_ref(input)) {
            Some(value) => value.clone(),
            None => {
                let value = json::read(input)?;
                self.budget.spend_bytes(value.size())?;
                self.inputs.insert(input, value.clone());
                value
            }
        };
        self.follow(value, steps)
    }

    fn follow(&mut self, base: Value, steps: &'a [Step]) -> Outcome<Value> {
        steps.iter().try_fold(base, |value, step| match step {
            Step::Key(key) => self.member(&value, key),
            Step::Filter(filter) => self.filter(&value, filter),
        })
    }

    fn member(&self, value: &Value, key: &str) -> Outcome<Value> {
        self.budget.spend(1)?;
        match value {
            Value::Context(entries) => Ok(entries.get(key).cloned().into()),
            Value::List(items) => items.iter().map(|item| self.member(item, key)).collect(),
            Value::Temporal(temporal) => Ok(temporal.property(key).into()),
            _ => Ok(Value::Null),
        }
    }

    fn context(&mut self, entries: &'a [(Name, Node)]) -> Outcome<Value> {
        let mut context = Entries::new();
        for (key, node) in entries {
            self.budget.spend_bytes(key.len() + size_of::<Entries>() + size_of::<Value>())?;
            let value = self.value(node)?;
            self.scope.push(Binding::Named(key, value.clone()));
            context.insert(key.clone(), value);
        }
        Ok(context.into())
    }

    fn branch(&mut self, branches: &'a [(Node, Node)], otherwise: &'a Node) -> Outcome<Value> {
        for (condition, result) in branches {
            if self.value(condition)?.truth() == Some(true) {
                return self.value(result);
            }
        }
        self.value(otherwise)
    }

    fn call(&mut self, function: &Function, arguments: &'a [Option<Node>]) -> Outcome<Value> {
        let values = arguments.iter().map(|argument| argument.as_ref().map(|node| self.value(node)).transpose());
        let values = values.collect::<Outcome<Vec<_>>>()?;
        (function.run)(&Arguments { function, values: &values, budget: &self.budget, patterns: &self.patterns })
    }

    fn chain(&mut self, first: &'a Node, operations: &'a [Operation]) -> Outcome<Value> {
        operations.iter().try_fold(self.value(first)?, |left, operation| tolerate(self.apply(&left, operation)))
    }

    fn apply(&mut self, left: &Value, operation: &'a Operation) -> Outcome<Value> {
        self.budget.spend(1)?;
        let truth = match operation {
            Operation::Or(_) if left.truth() == Some(true) => Some(true),
            Operation::Or(right) => or(left.truth(), self.value(right)?.truth()),
            Operation::And(_) if left.truth() == Some(false) => Some(false),
            Operation::And(right) => and(left.truth(), self.value(right)?.truth()),
            Operation::Compare(comparison, right) => self.compare(left, *comparison, right)?,
            Operation::Between(low, high) => self.within(left, Bound::Included(low), Bound::Included(high))?,
            Operation::In(test) => self.passes(left, test)?,
            Operation::InstanceOf(name) => Some(*name == left.type_name() || (*name == "Any" && !left.is_null())),
            Operation::Arithmetic(operator, right) => {
                let right = self.value(right)?;
                return operators::arithmetic(&self.budget, *operator, left, &right);
            }
        };
        Ok(truth.into())
    }

    fn compare(&mut self, left: &Value, comparison: Comparison, right: &'a Node) -> Outcome<Option<bool>> {
        let right = self.value(right)?;
        compare(&self.budget, comparison, left, &right)
    }

    fn within(&mut self, value: &Value, low: Bound<&'a Node>, high: Bound<&'a Node>) -> Outcome<Option<bool>> {
        let mut side = |bound, closed, open| match bound {
            Bound::Included(end) => self.compare(value, closed, end),
            Bound::Excluded(end) => self.compare(value, open, end),
            Bound::Unbounded => Ok(Some(true)),
        };
        Ok(and(side(low, Comparison::AtLeast, Comparison::Greater)?, side(high, Comparison::AtMost, Comparison::Less)?))
    }

    /// Whether `value in test`.
    fn passes(&mut self, value: &Value, test: &'a Node) -> Outcome<Option<bool>> {
        match &*test.kind {
            Kind::Range(low, high) => self.within(value, low.as_ref(), high.as_ref()),
            Kind::AnyOf(tests) => {
                tests.iter().try_fold(Some(false), |any, test| Ok(or(any, self.passes(value, test)?)))
            }
            _ => {
                let wanted = self.value(test)?;
                let among = matches!(&wanted, Value::List(items) if operators::contains(&self.budget, items, value)?);
                Ok(Some(among || operators::same(&self.budget, value, &wanted)?))
            }
        }
    }
}

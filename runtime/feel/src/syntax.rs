//! The tree of a parsed expression.
//!
//! Runs of operators, path steps and `else if`s are lists, so the tree is only as deep as the text is nested.

use std::ops::Bound;
use std::sync::Arc;

use crate::functions::Function;
use crate::value::Value;

pub type Name = Arc<str>;

pub struct Node {
    /// The byte offset in the text.
    pub at: usize,
    pub kind: Box<Kind>,
}

pub enum Kind {
    Literal(Value),
    Variable(Name),
    List(Vec<Node>),
    Context(Vec<(Name, Node)>),
    Negate(Node),
    /// Operations applied from left to right.
    Chain(Node, Vec<Operation>),
    Path(Node, Vec<Step>),
    If(Vec<(Node, Node)>, Node),
    Loop(Loop),
    /// Arguments in the order of the parameters; an optional one may be absent.
    Call(&'static Function, Vec<Option<Node>>),
    /// `sort(list, function(a, b) precedes)`, the one place for a function definition.
    Sort(Node, [Name; 2], Node),
    /// `[1..5)` or `< 5`; only to the right of `in`.
    Range(Bound<Node>, Bound<Node>),
    /// `(a, b)`; only to the right of `in`.
    AnyOf(Vec<Node>),
}

pub enum Step {
    Key(Name),
    Filter(Node),
}

pub enum Operation {
    Or(Node),
    And(Node),
    Compare(Comparison, Node),
    Arithmetic(Arithmetic, Node),
    Between(Node, Node),
    In(Node),
    InstanceOf(&'static str),
}

#[derive(Clone, Copy)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
}

pub struct Loop {
    pub purpose: Purpose,
    pub sources: Vec<Source>,
    pub body: Node,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// `for`. The results so far are gathered as `partial` only if the body may read them.
    Collect {
        partial: bool,
    },
    Some,
    Every,
}

/// `name in items`, or `name in items..end`.
pub struct Source {
    pub name: Name,
    pub items: Node,
    pub end: Option<Node>,
}

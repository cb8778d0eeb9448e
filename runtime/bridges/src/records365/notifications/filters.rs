//! Translating Records365's search trees into a connection's filters.

use serde::Deserialize;
use wharfie_model::{
    BadInput,
    content::{Field, Filter, Filters, Scalar, Test},
    quoted,
};

use crate::records365::api::read_time;

/// Records365's name for each of a record's own fields, Wharfie's, and its type.
const OWN_FIELDS: [(&str, &str, &str); 11] = [
    ("ExternalId", "id", "StringType"),
    ("Title", "title", "StringType"),
    ("ContentVersion", "version", "StringType"),
    ("ParentExternalId", "parent", "StringType"),
    ("Location", "location", "StringType"),
    ("Author", "author", "StringType"),
    ("MimeType", "content_type", "StringType"),
    ("SourceCreatedBy", "created_by", "StringType"),
    ("SourceLastModifiedBy", "modified_by", "StringType"),
    ("SourceCreatedDate", "created_at", "DateType"),
    ("SourceLastModifiedDate", "modified_at", "DateType"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FilterTrees {
    included: Node,
    excluded: Node,
    included_expression: String,
    excluded_expression: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    bool_operator: String,
    children: Vec<Node>,
    search_term: Option<Term>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    field_name: String,
    field_type: String,
    operator: String,
    field_value: String,
}

impl FilterTrees {
    /// What cannot be translated is an error, since leaving it out would submit what was meant to stay away.
    pub fn translate(&self) -> Result<Filters, BadInput> {
        let one = |tree: &Node, expression: &str| match tree.translate()? {
            None if !expression.trim().is_empty() => Err("one is given only as an expression".to_owned()),
            filter => Ok(filter),
        };
        let both = || {
            let include = one(&self.included, &self.included_expression)?;
            Ok(Filters { include, exclude: one(&self.excluded, &self.excluded_expression)? })
        };
        both().map_err(|cause: String| {
            BadInput::Invalid(format!("the connector's filters cannot be applied: {cause}; change them in Records365"))
        })
    }
}

impl Node {
    /// Nothing for a tree that has no term.
    fn translate(&self) -> Result<Option<Filter>, String> {
        if let Some(term) = &self.search_term {
            return term.translate().map(Some);
        }
        let children = self.children.iter().filter_map(|child| child.translate().transpose());
        let children = children.collect::<Result<Vec<_>, _>>()?;
        match self.bool_operator.to_ascii_uppercase().as_str() {
            _ if children.is_empty() => Ok(None),
            "AND" => Ok(Some(Filter::All(children))),
            "OR" => Ok(Some(Filter::Any(children))),
            _ => Err(format!("{} is neither AND nor OR", quoted(&self.bool_operator))),
        }
    }
}

impl Term {
    fn translate(&self) -> Result<Filter, String> {
        let (field, value) = (self.field()?, self.field_value.as_str());
        let unreadable = || format!("{} is no value for the field {}", quoted(value), quoted(&self.field_name));
        let number = || value.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(unreadable);
        let time = || read_time(value).ok_or_else(unreadable);
        let truth = || value.trim().to_ascii_lowercase().parse().map_err(|_| unreadable());
        let any_of = |test: fn(String) -> Test| {
            let listed = value.split(',').map(str::trim).filter(|one| !one.is_empty());
            Filter::Any(listed.map(|one| Filter::Test(field.clone(), test(one.into()))).collect())
        };
        let negated = self.operator.strip_prefix("Not");
        let test = match (self.field_type.as_str(), negated.unwrap_or(&self.operator)) {
            ("StringType" | "NumericalType" | "DateType", "Empty") => Test::Empty(true),
            ("StringType", "Equal") => Test::Equals(Scalar::Text(value.into())),
            ("StringType", "Contains") => Test::Contains(value.into()),
            ("StringType", "StartsWith") => Test::StartsWith(value.into()),
            ("StringType", "EndsWith") => Test::EndsWith(value.into()),
            ("StringType", "EqualsToAnyOf") if negated.is_none() => {
                return Ok(any_of(|one| Test::Equals(Scalar::Text(one))));
            }
            ("StringType", "ContainsAnyOf") if negated.is_none() => return Ok(any_of(Test::Contains)),
            ("NumericalType", "Equal") => Test::Equals(Scalar::Number(number()?)),
            ("NumericalType", "GreaterThan") => Test::Above(number()?),
            ("NumericalType", "GreaterThanOrEqualTo") => Test::AtLeast(number()?),
            ("NumericalType", "LessThan") => Test::Below(number()?),
            ("NumericalType", "LessThanOrEqualTo") => Test::AtMost(number()?),
            ("DateType", "Equal") => Test::OnDay(time()?),
            ("DateType", "Before") => Test::Before(time()?),
            ("DateType", "After") => Test::After(time()?),
            ("BooleanType", "Equal") => Test::Equals(Scalar::Boolean(truth()?)),
            (kind, _) => return Err(format!("a {} has no operator {}", quoted(kind), quoted(&self.operator))),
        };
        let filter = Filter::Test(field, test);
        Ok(if negated.is_some() { Filter::Not(filter.into()) } else { filter })
    }

    fn field(&self) -> Result<Field, String> {
        if let ["S", _connector_type, _data_type, name] = Vec::from_iter(self.field_name.splitn(4, '|'))[..] {
            return Ok(Field::metadata(name));
        }
        let own = OWN_FIELDS.iter().find(|(name, _, kind)| *name == self.field_name && *kind == self.field_type);
        own.and_then(|(_, name, _)| name.parse().ok())
            .ok_or_else(|| format!("records have no {} named {}", quoted(&self.field_type), quoted(&self.field_name)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn term(name: &str, kind: &str, operator: &str, value: &str) -> Value {
        json!({"searchTerm": {"fieldName": name, "fieldType": kind, "operator": operator, "fieldValue": value}})
    }

    fn translated(trees: Value) -> Result<Value, String> {
        let filters = serde_json::from_value::<FilterTrees>(trees).unwrap().translate();
        filters.map(|filters| json!(filters)).map_err(|bad| bad.to_string())
    }

    #[test]
    fn trees_become_filters_and_an_empty_one_becomes_none() {
        let children = [
            term("Title", "StringType", "NotEndsWith", ".tmp"),
            term("Author", "StringType", "EqualsToAnyOf", "a, b,"),
            term("S|type|Double|pages|all", "NumericalType", "LessThanOrEqualTo", "7"),
            term("SourceCreatedDate", "DateType", "Equal", "2030-01-02"),
            term("S|type|Boolean|draft", "BooleanType", "Equal", "True"),
            json!({"boolOperator": "AND"}),
        ];
        let trees = json!({"included": {"boolOperator": "and", "children": children}, "excluded": {"children": []}});
        let all = json!([
            {"not": {"field": "title", "ends_with": ".tmp"}},
            {"any": [{"field": "author", "equals": "a"}, {"field": "author", "equals": "b"}]},
            {"field": "metadata.pages|all", "at_most": 7.0},
            {"field": "created_at", "on_day": "2030-01-02T00:00:00.000000Z"},
            {"field": "metadata.draft", "equals": true},
        ]);
        assert_eq!(translated(trees), Ok(json!({"include": {"all": all}})));
    }

    #[test]
    fn what_cannot_be_translated_is_named() {
        for (trees, cause) in [
            (json!({"excluded": term("Title", "StringType", "Rhymes", "a")}), "\"Rhymes\""),
            (json!({"excluded": term("Title", "DateType", "Empty", "")}), "\"Title\""),
            (json!({"excluded": term("S|t|Double|n", "NumericalType", "Equal", "NaN")}), "\"NaN\""),
            (json!({"excludedExpression": "a = b"}), "expression"),
        ] {
            assert!(translated(trees).unwrap_err().contains(cause), "{cause}");
        }
    }
}

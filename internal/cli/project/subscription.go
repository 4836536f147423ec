package project

import "go/ast"

// Subscription is a call of framework.Subscribe in a module. Call is nil for one that is yet to be written.
type Subscription struct {
	// Name is empty if it is no constant.
	Name   string
	Call   *ast.CallExpr
	module *Module
}

// Subscriptions returns the module's subscriptions to a topic.
func (m *Module) Subscriptions(topic *Topic) (found []Subscription) {
	for _, file := range m.Files {
		for call := range m.Calls(file, Framework, "Subscribe") {
			if len(call.Args) >= 2 && topic.Is(m.origin(call.Args[0])) {
				name, _ := m.Constant(call.Args[1])
				found = append(found, Subscription{name, call, m})
			}
		}
	}
	return found
}

// Option returns the subscription's call of one of the framework's options, or nil.
func (s Subscription) Option(name string) *ast.CallExpr {
	if s.Call == nil {
		return nil
	}
	for call := range s.module.Calls(s.Call, Framework, name) {
		return call
	}
	return nil
}

// Handles reports whether the subscription has a handler for an event.
func (s Subscription) Handles(event Event) bool {
	if s.Call == nil {
		return false
	}
	for handler := range s.module.handlers(s.Call) {
		signature := s.module.signature(handler)
		if signature == nil {
			continue
		}
		for node := range ast.Preorder(signature.Params) {
			if name, ok := node.(*ast.Ident); ok && event.Is(s.module.Info.Uses[name]) {
				return true
			}
		}
	}
	return false
}

// NewSubscription returns one that the module does not have yet.
func (m *Module) NewSubscription(name string) Subscription {
	return Subscription{Name: name, module: m}
}

// Scope returns the call that a new handler goes into: the subscription's, or else the module's.
func (s Subscription) Scope() *ast.CallExpr {
	if s.Call == nil {
		return s.module.Call
	}
	return s.Call
}

// Keys returns the routing keys that the subscription is bound to. One that is no constant is empty.
func (s Subscription) Keys() (keys []string) {
	if bind := s.Option("Bind"); bind != nil {
		for _, arg := range bind.Args {
			key, _ := s.module.Constant(arg)
			keys = append(keys, key)
		}
	}
	return keys
}

package project

import (
	"go/ast"
	"go/types"
	"iter"
	"path/filepath"
	"slices"
	"strings"
)

// Module is a package of the app that has var Module = fx.Module(name, ...).
type Module struct {
	Name string
	*Package
	// Call is that of fx.Module.
	Call *ast.CallExpr
}

// Module returns the package as a module, or nil if it is none.
func (p *Package) Module() *Module {
	for variable, value := range p.variables() {
		call, ok := value.(*ast.CallExpr)
		if !ok || variable != "Module" {
			continue
		}
		if from, function := p.Qualified(call.Fun); from == Fx && (function == "Module" || function == "Options") {
			module := &Module{Name: filepath.Base(p.Dir), Package: p, Call: call}
			if len(call.Args) > 0 {
				if name, ok := p.Constant(call.Args[0]); ok {
					module.Name = name
				}
			}
			return module
		}
	}
	return nil
}

// Modules returns those in the app's Go module.
func (p *Project) Modules() (modules []*Module, err error) {
	all, err := p.packages()
	for _, loaded := range all {
		if module := loaded.Module(); module != nil && p.listed[loaded.Path].Module.Path == p.GoModule {
			modules = append(modules, module)
		}
	}
	return modules, err
}

// FindModule returns a module by its name or that of its folder, whatever the capitals and dashes.
func (p *Project) FindModule(name string) (*Module, error) {
	modules, err := p.Modules()
	if err != nil {
		return nil, err
	}
	plain := func(name string) string {
		return strings.ToLower(strings.NewReplacer("-", "", "_", "", "/", "").Replace(name))
	}
	var known []string
	for _, module := range modules {
		if plain(module.Name) == plain(name) || plain(filepath.Base(module.Dir)) == plain(name) {
			return module, nil
		}
		known = append(known, module.Name)
	}
	return nil, notFound("module", name, known)
}

// HasProcess reports whether the module has a process, whose subscriptions take its name.
func (m *Module) HasProcess(name string) bool { return m.names("Process", 0, name) }

// OnlyListens reports whether the module subscribes to a topic, and declares no events of its own on it.
func (m *Module) OnlyListens(topic *Topic) bool {
	for _, file := range m.Files {
		for call := range m.Calls(file, Framework, "Produces", "Aggregate", "Forward") {
			if len(call.Args) > 0 && topic.Is(m.origin(call.Args[0])) {
				return false
			}
		}
	}
	return m.Subscriptions(topic) != nil
}

// HasAggregate reports whether the module has an aggregate of that name.
func (m *Module) HasAggregate(name string) bool { return m.names("Aggregate", 1, name) }

// names reports whether the module calls one of the framework's functions with a name as an argument.
func (m *Module) names(function string, argument int, name string) bool {
	for _, file := range m.Files {
		for call := range m.Calls(file, Framework, function) {
			if argument < len(call.Args) {
				if given, _ := m.Constant(call.Args[argument]); given == name {
					return true
				}
			}
		}
	}
	return false
}

// HasLogger reports whether a struct of the module has the field log *slog.Logger.
func (m *Module) HasLogger(service *types.Named) bool {
	log, _, _ := types.LookupFieldOrMethod(service, true, m.Types, "log")
	for _, file := range m.Files {
		for node := range ast.Preorder(file) {
			field, ok := node.(*ast.Field)
			if ok && log != nil && slices.ContainsFunc(field.Names, func(name *ast.Ident) bool { return name.Pos() == log.Pos() }) {
				return m.typeName(field.Type) == logger
			}
		}
	}
	return false
}

func (m *Module) handlers(within ast.Node) iter.Seq[ast.Expr] {
	return func(yield func(ast.Expr) bool) {
		for call := range m.Calls(within, Framework, "On", "OnTx", "OnFunc", "OnTxFunc", "OnBatch") {
			for _, arg := range call.Args {
				if !yield(arg) {
					return
				}
			}
		}
	}
}

// signature returns that of a function literal, or of a function or a method of the module, or nil.
func (m *Module) signature(function ast.Expr) *ast.FuncType {
	if literal, ok := function.(*ast.FuncLit); ok {
		return literal.Type
	}
	if decl := m.Func(m.Object(function)); decl != nil {
		return decl.Type
	}
	return nil
}

// Service returns the struct whose methods are the handlers within a node, or else within
// the module, or else the first that the module provides a pointer to. It is nil if there is none.
func (m *Module) Service(within ast.Node) *types.Named {
	for _, candidate := range slices.Concat(m.receivers(within), m.receivers(m.Call), m.provided()) {
		pointer, ok := candidate.(*types.Pointer)
		if !ok {
			continue
		}
		if named, ok := pointer.Elem().(*types.Named); ok && named.Obj().Pkg() == m.Types && named.TypeArgs() == nil {
			if _, isStruct := named.Underlying().(*types.Struct); isStruct {
				return named
			}
		}
	}
	return nil
}

// receivers returns those of the handlers within a node.
func (m *Module) receivers(within ast.Node) (receivers []types.Type) {
	for handler := range m.handlers(within) {
		if method, ok := m.Object(handler).(*types.Func); ok && method.Signature().Recv() != nil {
			receivers = append(receivers, method.Signature().Recv().Type())
		}
	}
	return receivers
}

func (m *Module) provided() (provided []types.Type) {
	for call, function := range m.Calls(m.Call, Fx, "Provide", "Supply") {
		for _, arg := range call.Args {
			if constructor, ok := m.Info.TypeOf(arg).(*types.Signature); ok && function == "Provide" {
				for result := range constructor.Results().Variables() {
					provided = append(provided, result.Type())
				}
			} else if supplied := m.Info.TypeOf(arg); supplied != nil && function == "Supply" {
				provided = append(provided, supplied)
			}
		}
	}
	return provided
}

// StandsAlone reports whether the module is known to need nothing but what every app has.
func (m *Module) StandsAlone() bool {
	provided := m.provided()
	provides := func(needed types.Type) bool {
		// Types from packages that were not read are all alike.
		return slices.ContainsFunc(provided, func(t types.Type) bool {
			return types.Identical(t, needed) && !strings.Contains(t.String(), "invalid type")
		})
	}
	if slices.ContainsFunc(m.receivers(m.Call), func(t types.Type) bool { return !provides(t) }) {
		return false
	}
	for call := range m.Calls(m.Call, Fx, "Provide", "Invoke") {
		for _, arg := range call.Args {
			signature := m.signature(arg)
			if signature == nil {
				return false
			}
			for _, parameter := range signature.Params.List {
				if !provides(m.Info.TypeOf(parameter.Type)) && !m.isBuiltIn(parameter.Type) {
					return false
				}
			}
		}
	}
	return true
}

const logger = "log/slog.Logger"

func (m *Module) isBuiltIn(parameter ast.Expr) bool {
	name := m.typeName(parameter)
	return strings.HasPrefix(name, Framework+".") || slices.Contains([]string{logger, "net/http.ServeMux", Fx + ".Lifecycle"}, name)
}

// typeName returns the import path and the name of an imported type, or of a pointer to one.
func (m *Module) typeName(expr ast.Expr) string {
	if pointer, ok := expr.(*ast.StarExpr); ok {
		expr = pointer.X
	}
	from, name := m.Qualified(expr)
	return from + "." + name
}

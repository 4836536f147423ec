package framework

import "context"

func (e *engine) introduce(context.Context, *Topic) error { return nil }

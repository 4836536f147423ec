package consumer

import "github.com/millrace/millrace/internal/handling"

// input is a decoded event. A handler may change it in place, and one whose transaction
// is undone for a neighbour's sake runs again. So each run after the first gets a new one.
type input struct {
	handler *Handler
	attempt *handling.Attempt
	body    []byte
	value   [1]any
	taken   bool
}

func (in *input) decode(handler *Handler, attempt *handling.Attempt, body []byte) (err error) {
	*in = input{handler: handler, attempt: attempt, body: body}
	in.value[0], err = handler.Decode(attempt, body)
	return err
}

// take returns the inputs for one run of the handler on this event alone.
func (in *input) take() (_ []any, err error) {
	if in.taken && in.handler != nil {
		err = in.decode(in.handler, in.attempt, in.body)
	}
	in.taken = true
	return in.value[:], err
}

// appendTo adds the event to the inputs for one run of the handler.
func (in *input) appendTo(inputs []any) ([]any, error) {
	one, err := in.take()
	return append(inputs, one...), err
}

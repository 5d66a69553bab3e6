--- The connection: a vim.lsp client that runs `agentls stdio`, and comes back when the daemon does.
local config = require("agentls.config")
local signal = require("agentls.signal")
local task = require("agentls.task")
local text = require("agentls.text")

local M = {}

---@type "off"|"connecting"|"ready"
M.state = "off"

local RECONNECT_DELAYS_MS = { 100, 1000, 4000 }
local STEADY_SECONDS = 10
local MAX_PARAMS = 32 * 2 ^ 20 - 1000 -- the daemon cannot tell whose request a longer one was, so no reply would come
local LOST = { type = "disconnected", message = "The connection to the daemon was lost." }

local client ---@type vim.lsp.Client?
local handlers = {}
local waiting = {} -- callbacks for the end of `connecting`
local pending = {} -- callbacks for replies, as a set
local losses, connected_at = 0, 0
local socket ---@type string? the daemon's, if it is on this machine

--- Takes JSON's nulls out, so that an absent field and a null one are both nil.
local function without_nulls(value)
  if type(value) == "table" then
    for key, item in pairs(value) do
      value[key] = without_nulls(item)
    end
  elseif value == vim.NIL then
    return nil
  end
  return value
end

--- A copy with each string changed.
local function with_strings(value, change)
  if type(value) ~= "table" then
    return type(value) == "string" and change(value) or value
  end
  local copy = setmetatable({}, getmetatable(value))
  for key, item in pairs(value) do
    copy[key] = with_strings(item, change)
  end
  return copy
end

--- Vim's functions refuse a string with a NUL.
local function with_nul_shown(content)
  return content:find("\0", 1, true) and content:gsub("%z", "␀") or content
end

local function received(value)
  return with_strings(without_nulls(value), with_nul_shown)
end

function M.command(...)
  return vim.list_extend(vim.list_slice(config.options.cmd), { ... })
end

local function settle(state, failure)
  M.state = state
  local callbacks = waiting
  waiting = {}
  if state == "ready" then
    signal.emit("connected")
  end
  for _, callback in ipairs(callbacks) do
    callback(failure)
  end
end

--- vim.lsp keeps a server's stderr to itself, so the reason comes from a second try.
local function explain_failed_start()
  local function report(result)
    local reason = vim.trim(result.stderr or ""):match("[^\n]*$"):gsub("^agentls: ", "")
    reason = reason ~= "" and reason or "See :checkhealth agentls."
    settle("off", { type = "unreachable", message = "The daemon did not start. " .. reason })
  end
  if not pcall(vim.system, M.command("daemon", "start"), { timeout = 20000 }, vim.schedule_wrap(report)) then
    report({})
  end
end

local function reconnect()
  losses = os.time() - connected_at < STEADY_SECONDS and losses or 0
  while M.state ~= "ready" and losses < #RECONNECT_DELAYS_MS do
    losses = losses + 1
    task.sleep(RECONNECT_DELAYS_MS[losses])
    task.try(M.connect)
  end
  if M.state ~= "ready" then
    signal.emit("gave_up")
  end
end

local function exited(code)
  if vim.v.exiting ~= vim.NIL then
    return
  elseif M.state == "connecting" then
    return explain_failed_start()
  end
  client, M.state = nil, "off"
  signal.emit("disconnected")
  local callbacks = pending
  pending = {}
  for callback in pairs(callbacks) do
    callback(LOST)
  end
  -- A daemon that was told to stop removes its socket. It stays stopped until the user next needs it.
  if code ~= 0 and (not socket or vim.uv.fs_stat(socket)) then
    task.background(reconnect)
  end
end

local function start_forwarder(dispatchers)
  local own = vim.tbl_extend("force", dispatchers, {
    on_exit = function(code, killed_by)
      dispatchers.on_exit(0, 0) -- anything else makes vim.lsp print a message that needs a key
      vim.schedule(function()
        exited(code + killed_by)
      end)
    end,
  })
  return vim.lsp.rpc.start(M.command("stdio"), own)
end

local function start()
  local program = config.options.cmd[1]
  if vim.fn.executable(program) == 0 then
    task.fail(("`%s` is not on PATH. Install it, or set `cmd` in setup()."):format(program), "not-installed")
  end
  local started = vim.lsp.start({
    name = "agentls",
    cmd = start_forwarder,
    root_dir = config.options.workspace(),
    capabilities = {
      general = { positionEncodings = { "utf-8" } },
      workspace = { workspaceEdit = { documentChanges = true, failureHandling = "transactional" } },
    },
    init_options = { agentls = { editor = { "save", "diagnostics", "navigate" } } },
    handlers = handlers,
    on_init = function(initialized)
      client, connected_at = initialized, os.time()
      settle("ready")
      task.background(function()
        local path = M.call("daemon.status").socket
        socket = vim.uv.fs_stat(path) and path or nil
      end)
    end,
  }, {
    attach = false, -- editor/documents.lua says why
    silent = true,
    reuse_client = function()
      return false
    end,
  })
  if not started then
    task.fail(("`%s` could not be run. See :checkhealth agentls."):format(program), "unreachable")
  end
  M.state = "connecting"
end

--- Waits until the daemon can be spoken to, starting it if need be.
function M.connect()
  if M.state == "off" then
    start()
  end
  if M.state == "connecting" then
    local failure = task.await(function(done)
      table.insert(waiting, done)
    end)
    if failure then
      error(failure)
    end
  end
end

--- The methods that set the model to work wait this many seconds for a provider or the network.
local PATIENCE = 6 * 3600
local PATIENT = {
  "session.prompt",
  "session.resume",
  "session.compact",
  "plan.approve",
  "plan.revise",
  "review.start",
  "finding.fix",
  "worktree.resolve",
}

--- Waits for a method's result, or raises an agentls.Failure.
function M.call(method, params)
  params = with_strings(params and next(params) and params or vim.empty_dict(), text.to_utf8)
  if vim.list_contains(PATIENT, method) then
    params.patience = params.patience or PATIENCE
  end
  if #vim.json.encode(params) > MAX_PARAMS then
    task.fail("That is too large to send: a message may be 32 MiB at most.", "rpc.too-large")
  end
  M.connect()
  signal.emit("sending")
  local failure, result = task.await(function(done)
    pending[done] = true
    local function replied(problem, reply)
      pending[done] = nil
      local data = problem and type(problem.data) == "table" and problem.data or {}
      done(problem and { type = data.type or "unknown", message = problem.message, remedies = data.remedies }, reply)
    end
    -- If it cannot be sent, the forwarder has exited, and `exited` answers.
    assert(client).rpc.request(method, params, replied)
  end)
  if failure then
    error(failure)
  end
  return received(result)
end

function M.notify(method, params)
  if client then
    client.rpc.notify(method, params)
  end
end

function M.listen(method, listener)
  handlers[method] = function(_, params)
    listener(received(params))
  end
end

--- Answers a request of the daemon's. The handler may wait, and may fail.
function M.serve(method, handler)
  handlers[method] = function(_, params)
    local result, failure = task.try(handler, without_nulls(params))
    signal.emit("sending")
    if failure then
      return nil, vim.lsp.rpc.rpc_response_error(vim.lsp.protocol.ErrorCodes.InternalError, failure.message)
    end
    return with_strings(result, text.to_utf8)
  end
end

return M

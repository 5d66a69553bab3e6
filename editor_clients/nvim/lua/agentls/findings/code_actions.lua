--- Puts our offers into `vim.lsp.buf.code_action()`, which asks only the language servers of a buffer.
--- The daemon's client is attached to none, so this is a server of its own, inside Neovim.
local task = require("agentls.task")

local M = {}

--- Gives `{ title, function, argument }` for each thing that can be done on some lines of a buffer.
M.offers = nil ---@type fun(buffer: integer, first: integer, last: integer): table[]

local COMMAND = "agentls.offer"

local client_id ---@type integer?
local offered = {}

local function answer(method, params)
  if method == "initialize" then
    return { capabilities = { codeActionProvider = true } }
  elseif method == "textDocument/codeAction" then
    local range, actions = params.range, {}
    offered = M.offers(vim.uri_to_bufnr(params.textDocument.uri), range.start.line + 1, range["end"].line + 1)
    for index, offer in ipairs(offered) do
      local command = { title = offer[1], command = COMMAND, arguments = { index } }
      actions[index] = { title = "agentls: " .. offer[1], kind = "quickfix", command = command }
    end
    return actions
  end
end

local function serve(dispatchers)
  local count, is_closing = 0, false
  local function terminate()
    is_closing = true
    dispatchers.on_exit(0, 0)
  end
  return {
    request = function(method, params, reply, replied)
      count = count + 1
      local id = count
      vim.schedule(function()
        if replied then
          replied(id)
        end
        reply(nil, answer(method, params), id)
      end)
      return true, id
    end,
    notify = function(method)
      return method ~= "exit" or terminate()
    end,
    is_closing = function()
      return is_closing
    end,
    terminate = terminate,
  }
end

local function carry_out(command)
  task.run(unpack(offered[command.arguments[1]], 2))
end

function M.attach(buffer)
  if vim.api.nvim_buf_is_loaded(buffer) then
    local options = { name = "agentls", cmd = serve, commands = { [COMMAND] = carry_out } }
    client_id = vim.lsp.start(options, {
      bufnr = buffer,
      reuse_client = function(client)
        return client.id == client_id
      end,
    })
  end
end

function M.detach(buffer)
  if client_id and vim.lsp.buf_is_attached(buffer, client_id) then
    vim.lsp.buf_detach_client(buffer, client_id)
  end
end

return M
